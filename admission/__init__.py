"""The admission webhook: sizes new pods, and validates VerticalPodAutoscalers."""

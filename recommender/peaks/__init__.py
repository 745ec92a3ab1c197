"""Memory peaks, on their way into each VPA's VerticalPodAutoscalerState."""

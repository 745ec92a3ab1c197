"""History, kept in VerticalPodAutoscalerCheckpoint objects."""

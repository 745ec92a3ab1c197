"""What outlives the process: the updater's fields of each VerticalPodAutoscalerState."""

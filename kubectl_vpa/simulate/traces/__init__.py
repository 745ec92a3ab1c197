"""Where a replay's usage comes from: a CSV file, Prometheus or the example, each as a `Trace`."""

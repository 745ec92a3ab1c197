"""What has been learned about each workload, in numpy arrays. Nothing here does I/O."""

"""Where usage and OOM kills come from."""

"""Where usage, its history and OOM kills come from."""

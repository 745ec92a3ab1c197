"""Where a report's usage, advice and tuning come from."""

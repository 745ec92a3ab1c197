"""From what has been read to rows and totals, with no I/O."""

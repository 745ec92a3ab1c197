"""Step 1: what is true now. The observer does the I/O, and the snapshots are values."""

"""The journal: what was changed, why, and how that went. `plan/journal.py` begins its entries."""

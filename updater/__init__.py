"""The updater: which pods to resize or evict, and when."""

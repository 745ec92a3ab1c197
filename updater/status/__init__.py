"""Step 5: telling users why, in conditions and Events."""

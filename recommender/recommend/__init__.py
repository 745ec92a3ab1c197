"""From estimates to the recommendation and the conditions in a status. Nothing here does I/O."""

"""Step 4: confirming each action with the API server, and carrying it out."""

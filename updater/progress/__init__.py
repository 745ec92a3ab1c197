"""Step 2: how earlier changes went. Pure: a state and a snapshot give the next state."""

"""Step 3: what to do. Pure: `candidates.select` finds the pods, and `planner.plan` decides."""

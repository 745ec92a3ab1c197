"""What makes a program of a loop: flags, clock, logs, metrics, health and shutdown."""

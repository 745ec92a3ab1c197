"""The `adaptive` strategy. docs/strategies.md gives its rules in words, and what they achieve."""

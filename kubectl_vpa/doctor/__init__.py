"""What `vpa doctor` looks at, and its checks."""

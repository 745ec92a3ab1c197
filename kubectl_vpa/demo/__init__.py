"""`vpa demo`, which runs on `vpa.sandbox`."""

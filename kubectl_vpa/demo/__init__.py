"""`vpa demo`. Its work is done in `vpa.sandbox`."""

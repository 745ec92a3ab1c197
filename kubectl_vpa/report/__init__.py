"""`vpa report`: `collect` reads, `rows` and `totals` reckon, and `formats` and `patches` write."""

"""`vpa report --nodes`: `collect` reads, `estimate` and `packing` reckon, and `formats` writes."""

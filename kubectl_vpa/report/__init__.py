"""`vpa report`: `collect` reads `sources/`, `findings/` reckon, `formats/` and `files/` write."""

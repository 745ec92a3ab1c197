"""`vpa report --realised`: what has been saved, by the running totals in the records."""

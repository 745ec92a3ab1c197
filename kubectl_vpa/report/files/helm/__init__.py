"""`vpa report --helm-values`: the patches, as values for each Helm release."""

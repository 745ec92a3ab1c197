"""`vpa plan`: what would change if VPAs were switched on, or a policy applied."""

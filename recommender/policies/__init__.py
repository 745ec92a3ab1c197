"""The VPAs that AutoscalingPolicies ask for."""

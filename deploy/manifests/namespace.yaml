apiVersion: v1
kind: Namespace
metadata:
  name: snug
  labels:
    pod-security.kubernetes.io/enforce: restricted

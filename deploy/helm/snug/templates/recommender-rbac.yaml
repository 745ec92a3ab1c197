{{- $self := list . "recommender" -}}
{{ include "snug.account" $self }}
---
{{ include "snug.clusterRole" $self }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # It learns from the Events of evictions and of nodes that ran out of memory.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  {{- if .Values.recommender.externalMetrics }}
  - apiGroups: [external.metrics.k8s.io]
    resources: ["*"]
    verbs: [list]
  {{- end }}
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers/status]
    verbs: [patch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalercheckpoints]
    verbs: [get, list, create, patch, delete]
  # For the setting `hpa: size`.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  # For the memory peaks.
  - apiGroups: [snug.vpa]
    resources: [verticalpodautoscalerstates]
    verbs: [list, watch, create, patch]
  # For the VPAs that AutoscalingPolicies ask for.
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [create, patch, delete]
  - apiGroups: [snug.vpa]
    resources: [autoscalingpolicies/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "snug.metadata" $self | nindent 2 }}
rules:
  {{- include "snug.leaseRules" "vpa-recommender-lease" | nindent 2 }}

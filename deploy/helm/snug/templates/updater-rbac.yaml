{{- $self := list . "updater" -}}
{{ include "snug.account" $self }}
---
{{ include "snug.clusterRole" $self }}
  {{- include "snug.sizingRules" . | nindent 2 }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
  # For the condition RecommendationApplied.
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers/status]
    verbs: [get, patch]
  - apiGroups: [snug.vpa]
    resources: [verticalpodautoscalerstates]
    verbs: [list, watch, create, patch, delete]
  {{- if .Values.updater.patchDeployments }}
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "snug.metadata" $self | nindent 2 }}
rules:
  {{- include "snug.leaseRules" "vpa-updater" | nindent 2 }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [vpa-admission-controller]
    verbs: [get]

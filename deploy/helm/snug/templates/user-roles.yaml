{{- /* An upgrade with --reuse-values has no such value. */}}
{{- if ne (toString .Values.userRoles) "false" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-view
  labels:
    {{- include "snug.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalercheckpoints, verticalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [snug.vpa]
    resources: [verticalpodautoscaleroverrides, verticalpodautoscalerstates]
    verbs: [get, list, watch]
---
# For `vpa stop`, `vpa revert` and `vpa resume`. Whoever has this can change those pods anyway.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-edit
  labels:
    {{- include "snug.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [snug.vpa]
    resources: [verticalpodautoscaleroverrides]
    verbs: [create, patch, update, delete]
{{- end }}

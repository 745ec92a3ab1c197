{{- if (.Values.dashboard).enabled }}
{{- $self := list . "dashboard" -}}
{{ include "snug.account" $self }}
---
{{ include "snug.clusterRole" $self }}
  {{- include "snug.sizingInputs" . | nindent 2 }}
  - apiGroups: ["", metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalercheckpoints]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [snug.vpa]
    resources: [verticalpodautoscalerstates]
    verbs: [list]
{{- end }}

{{- $self := list . "admission-controller" -}}
{{ include "snug.account" $self }}
---
{{ include "snug.clusterRole" $self }}
  {{- include "snug.sizingRules" . | nindent 2 }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [vpa-webhook-config]
    verbs: [patch]
  - apiGroups: [snug.vpa]
    resources: [verticalpodautoscalerstates]
    verbs: [list, watch]
  - apiGroups: [kupid.gardener.cloud]
    resources: [clusterpodschedulingpolicies, podschedulingpolicies]
    verbs: [list, watch]
  # Only ever a dry run, which shows whether the API server can reach the webhook.
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "snug.metadata" $self | nindent 2 }}
rules:
  {{- include "snug.leaseRules" "vpa-admission-controller" | nindent 2 }}
  {{- if not .Values.admissionController.tlsSecret }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [snug-webhook-certs]
    verbs: [get, update]
  {{- end }}

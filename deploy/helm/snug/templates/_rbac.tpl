{{/* A ServiceAccount, bound to the ClusterRole and the Role of its name. Takes (list $ component).
The dashboard has no Lease, and so no Role. */}}
{{- define "snug.account" -}}
{{- $root := first . }}
{{- $name := printf "%s-%s" $root.Release.Name (last .) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "snug.metadata" . | nindent 2 }}
{{- range $kind := eq (last .) "dashboard" | ternary (list "ClusterRole") (list "ClusterRole" "Role") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "snug.selector" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}
{{- end }}

{{/* Takes (list $ component). It ends in `rules`, which the caller adds to. */}}
{{- define "snug.clusterRole" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ (first .).Release.Name }}-{{ last . }}
  labels:
    {{- include "snug.selector" . | nindent 4 }}
rules:
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get, list, watch]
  # The selectors of custom workload kinds.
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list, watch]
  - apiGroups: [snug.vpa]
    resources: [autoscalingpolicies]
    verbs: [list, watch]
{{- end }}

{{- define "snug.sizingInputs" -}}
- apiGroups: [""]
  resources: [limitranges, resourcequotas]
  verbs: [list, watch]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
# A volume may tie a pod to a node or a zone.
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [list, watch]
- apiGroups: [snug.vpa]
  resources: [clusterverticalpodautoscaleroverrides, verticalpodautoscaleroverrides]
  verbs: [list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [list, watch]
{{- end }}

{{- define "snug.sizingRules" -}}
{{ include "snug.sizingInputs" . }}
# To see whether the API server can call the webhook.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  verbs: [list]
{{- end }}

{{/* Takes the Lease's name. */}}
{{- define "snug.leaseRules" -}}
# RBAC cannot limit create to a name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ . }}]
  verbs: [get, update]
{{- end }}

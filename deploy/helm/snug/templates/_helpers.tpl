{{- define "snug.labels" -}}
app.kubernetes.io/name: snug
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* These two take (list $ component). */}}
{{- define "snug.selector" -}}
{{ include "snug.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "snug.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "snug.selector" . | nindent 2 }}
{{- end }}

{{/* A map as name=value,name=value. All but text goes through JSON, or a large number would get an exponent. */}}
{{- define "snug.pairs" -}}
{{- $pairs := list }}
{{- range $name, $value := . }}
{{- $pairs = append $pairs (printf "%s=%s" $name (kindIs "string" $value | ternary $value (toJson $value))) }}
{{- end }}
{{- join "," $pairs }}
{{- end }}

{{- define "snug.commonArgs" -}}
{{- with .Values.common -}}
{{- if and .namespace .ignoredNamespaces }}
{{- fail "give common.namespace or common.ignoredNamespaces, not both" }}
{{- end -}}
- --logging-format={{ .loggingFormat }}
{{- with .featureGates }}
- --feature-gates={{ include "snug.pairs" . }}
{{- end }}
{{- with .settings }}
- {{ include "snug.pairs" . | printf "--settings=%s" | quote }}
{{- end }}
{{- with .namespace }}
- --vpa-object-namespace={{ . }}
{{- end }}
{{- with .ignoredNamespaces }}
- --ignored-vpa-object-namespaces={{ join "," . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "snug.sizingArgs" -}}
{{ include "snug.commonArgs" . }}
{{- with .Values.common.disableGuards }}
- --disable-guards={{ join "," . }}
{{- end }}
{{- with .Values.common.largestNode }}
- --largest-node={{ include "snug.pairs" . }}
{{- end }}
{{- end }}

{{/* The Leases have upstream's names, so that in one namespace the two never lead together. */}}
{{- define "snug.electionArgs" -}}
- --leader-elect=true
- --leader-elect-resource-namespace={{ .Release.Namespace }}
{{- end }}

{{/* What the pod specs have in common. */}}
{{- define "snug.pod" -}}
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- range $field := list "securityContext" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values.pods $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "snug.podMetadata" -}}
{{- with (first .).Values.pods.annotations -}}
annotations:
  {{- toYaml . | nindent 2 }}
{{ end -}}
labels:
  {{- include "snug.selector" . | nindent 2 }}
  {{- with (first .).Values.pods.labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "snug.hardenedImage" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* What the three containers have in common. It ends in `env`, which the caller may add to. */}}
{{- define "snug.container" -}}
{{ include "snug.hardenedImage" . }}
startupProbe:
  httpGet: {path: /health-check, port: metrics}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /health-check, port: metrics}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /ready, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
env:
  - name: NAMESPACE
    valueFrom:
      fieldRef: {fieldPath: metadata.namespace}
{{- end }}

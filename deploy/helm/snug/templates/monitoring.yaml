{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "snug.metadata" (list . "metrics") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "snug.labels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8942, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "snug.metadata" (list . "metrics") | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  # So that the job is `snug` whatever the release is called.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "snug.selector" (list . "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      # A series about a VPA keeps that VPA's namespace and container.
      honorLabels: true
{{- end }}
{{- if $monitoring.alerts }}
{{- $rules := list }}
{{- range (first (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups).rules }}
{{- if or $.Values.updater.replicas (ne .alert "SnugUpdaterStalled") }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "snug.metadata" (list . "alerts") | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    - name: snug
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "snug.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  snug.json: |
    {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}

{{- /* Values that are reused from a release without a dashboard have none of these. */}}
{{- if (.Values.dashboard).enabled }}
{{- $self := list . "dashboard" }}
{{- $dashboard := .Values.dashboard }}
{{- $port := 8080 -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "snug.metadata" $self | nindent 2 }}
spec:
  # Each replica would have readings of its own.
  replicas: 1
  selector:
    matchLabels:
      {{- include "snug.selector" $self | nindent 6 }}
  template:
    metadata:
      {{- include "snug.podMetadata" $self | nindent 6 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-dashboard
      {{- include "snug.pod" . | nindent 6 }}
      containers:
        - name: dashboard
          command: [vpa, dashboard]
          args:
            - --address={{ if not $dashboard.service }}127.0.0.1{{ end }}:{{ $port }}
            - {{ with .Values.common.namespace }}--namespace={{ . }}{{ else }}--all-namespaces{{ end }}
            {{- if $dashboard.prometheus }}
            {{- if not .Values.prometheus.address }}
            {{- fail "dashboard.prometheus needs prometheus.address" }}
            {{- end }}
            {{- include "snug.prometheusArgs" . | trim | nindent 12 }}
            {{- end }}
            {{- range $dashboard.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ $port }}}
          resources:
            {{- toYaml ($dashboard.resources | default dict) | nindent 12 }}
          {{- include "snug.hardenedImage" . | nindent 10 }}
          {{- range $probe, $path := dict "livenessProbe" "/health-check" "readinessProbe" "/ready" }}
          {{ $probe }}:
            {{- if $dashboard.service }}
            httpGet: {path: {{ $path }}, port: http}
            {{- else }}
            # The kubelet's own requests go to the pod's address, and cannot reach loopback.
            exec:
              command:
                - python
                - -Sc
                - >-
                  import http.client, sys;
                  to = http.client.HTTPConnection("127.0.0.1", {{ $port }});
                  to.request("GET", "{{ $path }}");
                  sys.exit(to.getresponse().status != 200)
            {{- end }}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          {{- end }}
          {{- if $dashboard.prometheus }}
          env:
          {{- include "snug.prometheusSecrets" . }}
          {{- end }}
{{- if $dashboard.service }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "snug.metadata" $self | nindent 2 }}
spec:
  selector:
    {{- include "snug.selector" $self | nindent 4 }}
  ports:
    - {name: http, port: {{ $port }}, targetPort: http}
{{- end }}
{{- end }}

{{- $self := list . "recommender" }}
{{- $prometheus := .Values.prometheus -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "snug.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .Values.recommender.replicas }}
  selector:
    matchLabels:
      {{- include "snug.selector" $self | nindent 6 }}
  template:
    metadata:
      {{- include "snug.podMetadata" $self | nindent 6 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-recommender
      {{- include "snug.pod" . | nindent 6 }}
      containers:
        - name: recommender
          command: [/recommender]
          args:
            {{- include "snug.commonArgs" . | nindent 12 }}
            {{- include "snug.electionArgs" . | nindent 12 }}
            {{- with include "snug.prometheusArgs" . }}
            {{- . | trim | nindent 12 }}
            {{- end }}
            {{- if $prometheus.address }}
            {{- if $prometheus.history }}
            - --storage=prometheus
            {{- end }}
            {{- if $prometheus.liveUsage }}
            - --usage-source=prometheus
            {{- end }}
            {{- else if $prometheus.liveUsage }}
            {{- fail "prometheus.liveUsage needs prometheus.address" }}
            {{- end }}
            {{- range .Values.recommender.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8942}
          resources:
            {{- toYaml .Values.recommender.resources | nindent 12 }}
          {{- include "snug.container" . | nindent 10 }}
          {{- include "snug.prometheusSecrets" . }}

{{- $self := list . "updater" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "snug.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .Values.updater.replicas }}
  selector:
    matchLabels:
      {{- include "snug.selector" $self | nindent 6 }}
  template:
    metadata:
      {{- include "snug.podMetadata" $self | nindent 6 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-updater
      {{- include "snug.pod" . | nindent 6 }}
      containers:
        - name: updater
          command: [/updater]
          args:
            {{- include "snug.sizingArgs" . | nindent 12 }}
            {{- include "snug.electionArgs" . | nindent 12 }}
            {{- with include "snug.prometheusArgs" . }}
            {{- . | trim | nindent 12 }}
            {{- end }}
            {{- range .Values.updater.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8943}
          resources:
            {{- toYaml .Values.updater.resources | nindent 12 }}
          {{- include "snug.container" . | nindent 10 }}
          {{- include "snug.prometheusSecrets" . }}

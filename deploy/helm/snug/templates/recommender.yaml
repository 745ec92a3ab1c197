{{- $self := list . "recommender" }}
{{- $prometheus := .Values.prometheus }}
{{- if and $prometheus.basicAuthSecret $prometheus.bearerTokenSecret }}
{{- fail "give prometheus.basicAuthSecret or prometheus.bearerTokenSecret, not both" }}
{{- end }}
{{- $login := $prometheus.basicAuthSecret | default $prometheus.bearerTokenSecret -}}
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
            {{- if $prometheus.address }}
            - {{ printf "--prometheus-address=%s" $prometheus.address | quote }}
            {{- if $prometheus.history }}
            - --storage=prometheus
            {{- end }}
            {{- if $prometheus.liveUsage }}
            - --usage-source=prometheus
            {{- end }}
            {{- else if $prometheus.liveUsage }}
            {{- fail "prometheus.liveUsage needs prometheus.address" }}
            {{- end }}
            {{- if $prometheus.basicAuthSecret }}
            - --password-file=/etc/prometheus/password
            {{- else if $prometheus.bearerTokenSecret }}
            - --prometheus-bearer-token-file=/etc/prometheus/token
            {{- end }}
            {{- if $prometheus.caSecret }}
            - --prometheus-ca-file=/etc/prometheus/ca.crt
            {{- end }}
            {{- range .Values.recommender.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8942}
          resources:
            {{- toYaml .Values.recommender.resources | nindent 12 }}
          {{- include "snug.container" . | nindent 10 }}
            {{- with $prometheus.basicAuthSecret }}
            - name: PROMETHEUS_USERNAME
              valueFrom:
                secretKeyRef: {name: {{ . | quote }}, key: username}
            {{- end }}
      {{- if or $login $prometheus.caSecret }}
          # As files, so that a rotated password or token needs no restart.
          volumeMounts:
            - {name: prometheus, mountPath: /etc/prometheus, readOnly: true}
      volumes:
        - name: prometheus
          projected:
            sources:
              {{- with $login }}
              {{- $key := $prometheus.basicAuthSecret | empty | ternary "token" "password" }}
              - secret:
                  name: {{ . | quote }}
                  items: [{key: {{ $key }}, path: {{ $key }}}]
              {{- end }}
              {{- with $prometheus.caSecret }}
              - secret:
                  name: {{ . | quote }}
                  items: [{key: ca.crt, path: ca.crt}]
              {{- end }}
      {{- end }}

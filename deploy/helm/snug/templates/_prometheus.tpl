{{/* How the recommender, the updater and the dashboard reach Prometheus. */}}
{{- define "snug.prometheusArgs" -}}
{{- $prometheus := .Values.prometheus }}
{{- if and $prometheus.basicAuthSecret $prometheus.bearerTokenSecret }}
{{- fail "give prometheus.basicAuthSecret or prometheus.bearerTokenSecret, not both" }}
{{- end }}
{{- if $prometheus.address }}
- {{ printf "--prometheus-address=%s" $prometheus.address | quote }}
{{- end }}
{{- if $prometheus.basicAuthSecret }}
- --password-file=/etc/prometheus/password
{{- else if $prometheus.bearerTokenSecret }}
- --prometheus-bearer-token-file=/etc/prometheus/token
{{- end }}
{{- if $prometheus.caSecret }}
- --prometheus-ca-file=/etc/prometheus/ca.crt
{{- end }}
{{- end }}

{{/* Follows `env` in a Deployment's last container, and is indented for that place. */}}
{{- define "snug.prometheusSecrets" -}}
{{- $prometheus := .Values.prometheus }}
{{- $login := $prometheus.basicAuthSecret | default $prometheus.bearerTokenSecret }}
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
{{- end }}

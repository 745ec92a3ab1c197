{{- $self := list . "admission-controller" }}
{{- $values := .Values.admissionController }}
{{- /* `helm upgrade --reuse-values` brings only the values that the installed chart had. */}}
{{- $port := $values.port | default 8000 | int }}
{{- $metricsPort := $values.metricsPort | default 8944 | int }}
{{- if eq $port $metricsPort }}
{{- fail "admissionController.port and admissionController.metricsPort must differ" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "snug.metadata" $self | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    {{- if $values.hostNetwork }}
    # A new pod may find no node with its ports free until an old one has gone.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "snug.selector" $self | nindent 6 }}
  template:
    metadata:
      {{- include "snug.podMetadata" $self | nindent 6 }}
        # The registration passes over these pods, so that a failing webhook can be replaced.
        snug.vpa/webhook: skip
    spec:
      serviceAccountName: {{ .Release.Name }}-admission-controller
      {{- include "snug.pod" . | nindent 6 }}
      {{- if $values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "snug.selector" $self | nindent 14 }}
        {{- end }}
      containers:
        - name: admission-controller
          command: [/admission-controller]
          args:
            {{- include "snug.sizingArgs" . | nindent 12 }}
            - --port={{ $port }}
            - --address=:{{ $metricsPort }}
            - --webhook-service={{ .Release.Name }}-webhook
            - --webhook-timeout-seconds={{ $values.timeoutSeconds }}
            - --webhook-failure-policy-fail={{ eq $values.failurePolicy "Fail" }}
            {{- if $values.tlsSecret }}
            - --client-ca-file=/etc/tls-certs/ca.crt
            - --tls-cert-file=/etc/tls-certs/tls.crt
            - --tls-private-key=/etc/tls-certs/tls.key
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ $port }}}
            - {name: metrics, containerPort: {{ $metricsPort }}}
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          # Reviews keep coming until every API server has heard that the pod is going.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          {{- include "snug.container" . | nindent 10 }}
      {{- with $values.tlsSecret }}
          volumeMounts:
            - {name: tls, mountPath: /etc/tls-certs, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ . | quote }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "snug.metadata" (list . "webhook") | nindent 2 }}
spec:
  selector:
    {{- include "snug.selector" $self | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "snug.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "snug.selector" $self | nindent 6 }}
---
# Empty on purpose: the webhook fills it in once it listens. An upgrade leaves alone what the
# manifest does not mention, and an uninstall removes it all.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: vpa-webhook-config
  labels:
    {{- include "snug.selector" $self | nindent 4 }}
{{- if not $values.tlsSecret }}
---
# Empty too. Since it exists, the webhook needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: snug-webhook-certs
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "snug.selector" $self | nindent 4 }}
type: Opaque
{{- end }}

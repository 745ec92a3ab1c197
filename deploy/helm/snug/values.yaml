# No image is published. Build one with `docker build -f deploy/Dockerfile -t NAME .`.
image:
  repository: snug
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# What the programs must agree on: the updater predicts what the webhook will do.
common:
  # Such as {InPlace: true}.
  featureGates: {}
  # Settings for all VPAs, such as {cpu-limit: keep}.
  settings: {}
  # Guards to turn off, by name, or [all].
  disableGuards: []
  # What the largest node that an autoscaler can add has room for, such as {cpu: 16, memory: 64Gi}.
  largestNode: {}
  # Serve one namespace, or all but some. Give at most one of the two.
  namespace: ""
  ignoredNamespaces: []
  # text or json.
  loggingFormat: text

# Let the roles view and edit see VPAs, and edit stop, revert and resume, wherever they are bound.
userRoles: true

# For all of Snug's pods.
pods:
  labels: {}
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # No runAsUser, which OpenShift assigns. Elsewhere the image's user, 65534, applies.
  securityContext:
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault

# There are no limits, since memory grows with the cluster. docs/operations.md has the measurements.
recommender:
  # One works and the others stand by.
  replicas: 1
  extraArgs: []
  resources:
    requests: {cpu: 25m, memory: 128Mi}
  # Allow it to read external.metrics.k8s.io. Choose the metrics in extraArgs.
  externalMetrics: false

updater:
  # One works and the others stand by. With 0, no running pod is ever touched.
  replicas: 1
  extraArgs: []
  resources:
    requests: {cpu: 25m, memory: 128Mi}
  # For the setting replace-by: rollout. RBAC cannot limit this to one annotation.
  patchDeployments: false

admissionController:
  replicas: 2
  extraArgs: []
  resources:
    requests: {cpu: 25m, memory: 128Mi}
  # Ignore lets pods through unsized while the webhook does not answer. Fail refuses them.
  failurePolicy: Ignore
  timeoutSeconds: 5
  # A Secret with tls.crt, tls.key and ca.crt, as cert-manager writes it. If this is empty, the
  # webhook makes and rotates a certificate of its own.
  tlsSecret: ""
  # For an API server that has no route to pods, as on EKS with an overlay network.
  hostNetwork: false
  # For reviews, and for metrics and probes. With hostNetwork both must be free on the node.
  port: 8000
  metricsPort: 8944

# `vpa dashboard` in a pod, for `kubectl port-forward`. Grafana's is monitoring.dashboard.
dashboard:
  enabled: false
  # Listen on the pod's address, behind a Service. There is no login, so whatever reaches the pod
  # can read the names and sizes of all workloads.
  service: false
  # Compute the advice and the charts from prometheus.address, in place of the VPAs' statuses.
  prometheus: false
  # Such as [--cpu-price=0.04, --memory-price=0.005].
  extraArgs: []
  resources:
    requests: {cpu: 25m, memory: 128Mi}

prometheus:
  # Such as http://prometheus.monitoring.svc. Empty means that Prometheus is not read.
  # The updater gets this and the Secrets below too, to ask about pods on probation.
  address: ""
  # Read the past from it, so that a new VPA does not start from nothing.
  history: true
  # Read live usage from it, instead of from metrics-server.
  liveUsage: false
  # A Secret with the keys username and password.
  basicAuthSecret: ""
  # A Secret with the key token.
  bearerTokenSecret: ""
  # A Secret with the key ca.crt, to check Prometheus's certificate against.
  caSecret: ""

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap labelled for Grafana's dashboard sidecar.
  dashboard: false
  # Added to all three, such as the label that your Prometheus selects by.
  labels: {}

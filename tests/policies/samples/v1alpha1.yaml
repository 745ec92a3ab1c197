# An AutoscalingPolicy as users store it. Every later release must read all of it.
apiVersion: snug.vpa/v1alpha1
kind: AutoscalingPolicy
metadata:
  name: sample
spec:
  priority: 10
  namespaceSelector:
    matchLabels: {stage: sample}
  workloadSelector:
    matchExpressions:
      - {key: tier, operator: NotIn, values: [database]}
  kinds: [Deployment, StatefulSet]
  createAutoscalers:
    updateMode: InPlaceOrRecreate
  settings:
    paused: false
    direction: up
    min-history-before-decrease: 7d
    cpu-limit: remove
    cpu-limit-ceiling: 4
    memory-limit: headroom
    memory-limit-headroom: 256Mi

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: autoscalingpolicies.snug.vpa
spec:
  group: snug.vpa
  scope: Cluster
  names:
    kind: AutoscalingPolicy
    listKind: AutoscalingPolicyList
    plural: autoscalingpolicies
    singular: autoscalingpolicy
    shortNames: [vpapolicy]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Priority, type: integer, jsonPath: .spec.priority}
        - {name: Creates, type: string, jsonPath: .spec.createAutoscalers.updateMode}
        - {name: Namespaces, type: integer, jsonPath: .status.namespaces}
        - {name: Workloads, type: integer, jsonPath: .status.workloads}
        - {name: Managed, type: integer, jsonPath: .status.managedAutoscalers}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Problem, type: string, jsonPath: .status.problem}
      schema:
        openAPIV3Schema:
          description: Gives Snug's settings to many workloads at once, and VPAs if asked.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                priority:
                  description: Where policies overlap, the highest wins, and then the first by name.
                  type: integer
                  format: int32
                  default: 0
                namespaceSelector:
                  <<: &selector
                    type: object
                    x-kubernetes-map-type: atomic
                    properties:
                      matchLabels:
                        type: object
                        additionalProperties: {type: string}
                      matchExpressions:
                        type: array
                        maxItems: 64
                        items:
                          type: object
                          required: [key, operator]
                          properties:
                            key: {type: string, minLength: 1}
                            operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                            values:
                              type: array
                              items: {type: string}
                          x-kubernetes-validations:
                            - rule: >-
                                (self.operator in ['In', 'NotIn']) ==
                                (has(self.values) && size(self.values) > 0)
                              message: In and NotIn need values, and the other operators take none
                  description: By the namespace's labels. All namespaces when absent.
                workloadSelector:
                  <<: *selector
                  description: By the workload's own labels, not its pods'. All when absent.
                kinds:
                  description: >-
                    The kinds of workload to select. When absent, settings reach any kind, and VPAs
                    are created for Deployments, StatefulSets, DaemonSets and CronJobs.
                  type: array
                  minItems: 1
                  x-kubernetes-list-type: set
                  items: {type: string, pattern: "^[A-Z][A-Za-z0-9]*$"}
                createAutoscalers:
                  description: If present, each selected workload that has no VPA is given one.
                  type: object
                  properties:
                    updateMode:
                      description: In YAML, "Off" needs its quotes.
                      type: string
                      enum: ["Off", Initial, Recreate, InPlaceOrRecreate, InPlace]
                      default: "Off"
                    minReplicas:
                      description: The fewest live replicas at which a pod may be evicted.
                      type: integer
                      format: int32
                    resourcePolicy:
                      description: Bounds and settings for single containers.
                      type: object
                      properties:
                        containerPolicies:
                          description: >-
                            A container takes the entry with its name, else the one named "*". Entries
                            are not merged.
                          type: array
                          items:
                            type: object
                            properties:
                              containerName:
                                description: A container's name, or "*" for all that have no entry.
                                type: string
                              mode:
                                description: Off leaves the container alone. The default is Auto.
                                type: string
                                enum: [Auto, "Off"]
                              minAllowed:
                                description: The least to recommend. Absent or zero means no bound.
                                type: object
                                additionalProperties: &quantity
                                  anyOf: [{type: integer}, {type: string}]
                                  pattern: '^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$'
                                  x-kubernetes-int-or-string: true
                              maxAllowed:
                                description: The most to recommend. Absent or zero means no bound.
                                type: object
                                additionalProperties: *quantity
                              controlledResources:
                                description: Which of cpu and memory to size. Both when absent.
                                type: array
                                items: {type: string}
                              controlledValues:
                                description: >-
                                  RequestsAndLimits, the default, keeps each limit in proportion to its
                                  request. RequestsOnly leaves limits as they are.
                                type: string
                                enum: [RequestsAndLimits, RequestsOnly]
                              oomBumpUpRatio:
                                <<: *quantity
                                description: >-
                                  The factor by which memory grows after an out-of-memory kill.
                                  Overrides --oom-bump-up-ratio.
                              oomMinBumpUp:
                                <<: *quantity
                                description: >-
                                  The least by which memory grows after an out-of-memory kill, in bytes.
                                  Overrides --oom-min-bump-up-bytes.
                              memoryAggregationIntervalSeconds:
                                description: >-
                                  The span of which one memory peak is kept. Overrides
                                  --memory-aggregation-interval.
                                type: integer
                                format: int32
                                minimum: 1
                              memoryAggregationIntervalCount:
                                description: >-
                                  How many such spans make up the memory history. Overrides
                                  --memory-aggregation-interval-count.
                                type: integer
                                format: int64
                                minimum: 1
                              startupBoost:
                                description: >-
                                  Extra resources while a pod starts. A container policy's boost
                                  replaces the one in the spec.
                                type: object
                                properties:
                                  cpu:
                                    description: Extra CPU, taken back in place once the pod is Ready.
                                    type: object
                                    required: [type]
                                    properties:
                                      type:
                                        description: Factor multiplies the CPU; Quantity adds to it.
                                        type: string
                                        enum: [Factor, Quantity]
                                      factor:
                                        description: The multiplier, for type Factor.
                                        type: integer
                                        format: int32
                                      quantity:
                                        <<: *quantity
                                        description: The CPU to add, for type Quantity.
                                      durationSeconds:
                                        description: How long the boost lasts after Ready. 0 when absent.
                                        type: integer
                                        format: int32
                                    x-kubernetes-validations:
                                      - rule: (self.type == 'Factor') == has(self.factor)
                                        message: factor must be set when type is Factor, and only then
                                      - rule: (self.type == 'Quantity') == has(self.quantity)
                                        message: quantity must be set when type is Quantity, and only then
                settings:
                  description: As the annotations snug.vpa/NAME on a workload or a VPA, which override these.
                  type: object
                  properties:
                    profile: {type: string, enum: [default, careful]}
                    paused: {type: boolean}
                    dry-run: {type: boolean}
                    opt-out: {type: boolean}
                    direction: {type: string, enum: [both, up, down]}
                    min-history-before-decrease: &span
                      type: string
                      pattern: ^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w|y))+)$
                    max-decrease: {type: string, pattern: "^[0-9]+(\\.[0-9]+)?%$"}
                    probation-passes: {type: integer, minimum: 1, maximum: 10000}
                    health-query: {type: string, maxLength: 4096}
                    max-growth: {type: number, minimum: 1, maximum: 1000000}
                    replace-by: {type: string, enum: [eviction, rollout]}
                    disruption-budgets:
                      description: How many pods of one VPA may be updated at once, and when.
                      type: array
                      maxItems: 50
                      items:
                        type: object
                        required: [pods]
                        properties:
                          pods:
                            anyOf: [{type: integer}, {type: string}]
                            x-kubernetes-int-or-string: true
                            pattern: ^[0-9]+%?$
                          reasons:
                            type: array
                            items: {type: string, enum: [Grow, Shrink, OOM]}
                          schedule: {type: string, description: "Five-field cron, or such as @daily."}
                          duration: {type: string, pattern: "^([0-9]+(\\.[0-9]+)?[hms])+$"}
                          timeZone: {type: string, description: "Such as Europe/Berlin. UTC when absent."}
                        x-kubernetes-validations:
                          - rule: has(self.schedule) == has(self.duration)
                            message: schedule and duration go together
                    cpu-limit: &limit {type: string, enum: [ratio, keep, headroom, remove, raise-only]}
                    cpu-limit-headroom: &size
                      anyOf: [{type: integer}, {type: string}]
                      x-kubernetes-int-or-string: true
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE])?$
                    cpu-limit-ceiling: *size
                    cpu-limit-floor: *size
                    memory-limit: *limit
                    memory-limit-headroom: *size
                    memory-limit-ceiling: *size
                    memory-limit-floor: *size
                    hpa: {type: string, enum: [hold, size]}
                    size-by: {type: string, maxLength: 317}
                    pod-minimums: {type: string, enum: [always, if-needed]}
                    strategy: {type: string, enum: [classic, adaptive]}
                    cpu-percentile: &percentile
                      {type: number, minimum: 0, exclusiveMinimum: true, maximum: 1}
                    memory-percentile: *percentile
                    cpu-margin: &margin {type: number, minimum: 0, maximum: 10}
                    memory-margin: *margin
                    cpu-half-life: *span
                    memory-half-life: *span
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                namespaces:
                  description: How many namespaces have a selected workload.
                  type: integer
                workloads:
                  description: How many workloads of a built-in kind are selected.
                  type: integer
                managedAutoscalers:
                  description: How many of them have a VPA that this policy created.
                  type: integer
                ownAutoscalers:
                  description: How many have a VPA that a person wrote, which is never touched.
                  type: integer
                examples:
                  description: The first ten selected workloads.
                  type: array
                  items: {type: string}
                outrankedBy:
                  description: The policies that come first for some of the selected workloads.
                  type: array
                  items: {type: string}
                problem:
                  description: What keeps the policy from being followed. Empty if nothing does.
                  type: string

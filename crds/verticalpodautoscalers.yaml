# The schema is that of Kubernetes VPA 1.7.1, so objects move between the two without an edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: verticalpodautoscalers.autoscaling.k8s.io
  annotations:
    # The API server refuses a CRD in a *.k8s.io group without this.
    api-approved.kubernetes.io: https://github.com/kubernetes/kubernetes/pull/63797
spec:
  group: autoscaling.k8s.io
  scope: Namespaced
  names:
    kind: VerticalPodAutoscaler
    listKind: VerticalPodAutoscalerList
    plural: verticalpodautoscalers
    singular: verticalpodautoscaler
    shortNames: [vpa]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Mode
          type: string
          jsonPath: .spec.updatePolicy.updateMode
        - name: CPU
          type: string
          jsonPath: .status.recommendation.containerRecommendations[0].target.cpu
        - name: Mem
          type: string
          jsonPath: .status.recommendation.containerRecommendations[0].target.memory
        - name: Provided
          type: string
          jsonPath: .status.conditions[?(@.type=='RecommendationProvided')].status
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: MinReplicas
          type: integer
          jsonPath: .spec.updatePolicy.minReplicas
          priority: 1
        - name: OOMSeconds
          type: integer
          jsonPath: .spec.updatePolicy.evictAfterOOMSeconds
          priority: 1
        - name: Applied
          type: string
          jsonPath: .status.conditions[?(@.type=='RecommendationApplied')].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=='RecommendationApplied')].reason
      schema:
        openAPIV3Schema:
          description: Sizes the CPU and memory requests of a workload's pods from their usage.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Which workload to size, within what bounds, and how to apply the result.
              type: object
              required: [targetRef]
              properties:
                targetRef: &targetRef
                  description: The workload whose pods are sized, in this namespace.
                  type: object
                  x-kubernetes-map-type: atomic
                  required: [kind, name]
                  properties:
                    apiVersion:
                      description: Group and version, such as apps/v1. The core group when absent.
                      type: string
                    kind:
                      description: The workload's kind, such as Deployment.
                      type: string
                    name:
                      description: The workload's name.
                      type: string
                updatePolicy:
                  description: How recommendations reach the pods.
                  type: object
                  properties:
                    updateMode:
                      description: >-
                        Off only recommends. Initial sizes new pods. Recreate, the default, also
                        evicts running pods. InPlaceOrRecreate resizes them and evicts when that
                        fails. InPlace resizes and never evicts. Auto is a deprecated name for
                        Recreate.
                      type: string
                      enum: ["Off", Initial, Recreate, InPlaceOrRecreate, InPlace, Auto]
                    minReplicas:
                      description: >-
                        The fewest live replicas at which a pod may be evicted. Overrides the
                        updater's --min-replicas.
                      type: integer
                      format: int32
                    evictionRequirements:
                      description: A pod is evicted only when all of these hold.
                      type: array
                      items:
                        type: object
                        required: [changeRequirement, resources]
                        properties:
                          resources:
                            description: The resources to look at, cpu or memory. One is enough.
                            type: array
                            items: {type: string}
                          changeRequirement:
                            description: The direction in which the request has to move.
                            type: string
                            enum: [TargetHigherThanRequests, TargetLowerThanRequests]
                    evictAfterOOMSeconds:
                      description: >-
                        A container that runs out of memory sooner than this after it starts makes
                        its pod due for an update. Overrides --evict-after-oom-threshold.
                      type: integer
                      format: int32
                      minimum: 1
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
                          containerName: &containerName
                            description: A container's name, or "*" for all that have no entry.
                            type: string
                          mode: &mode
                            description: Off leaves the container alone. The default is Auto.
                            type: string
                            enum: [Auto, "Off"]
                          minAllowed: &minAllowed
                            description: The least to recommend. Absent or zero means no bound.
                            type: object
                            additionalProperties: &quantity
                              anyOf: [{type: integer}, {type: string}]
                              pattern: '^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$'
                              x-kubernetes-int-or-string: true
                          maxAllowed: &maxAllowed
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
                          startupBoost: &startupBoost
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
                recommenders:
                  description: The recommender in charge, at most one. "default" when absent.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: The recommender's --recommender-name.
                        type: string
                startupBoost: *startupBoost
            status:
              description: The current advice, and what stands in its way.
              type: object
              properties:
                observedGeneration: &observedGeneration
                  description: The metadata.generation that this was worked out from.
                  type: integer
                  format: int64
                  minimum: 0
                recommendation: &recommendation
                  description: The resources that the workload's containers should request.
                  type: object
                  properties:
                    containerRecommendations:
                      description: One entry for each container that has advice, sorted by name.
                      type: array
                      items:
                        type: object
                        required: [target]
                        properties:
                          containerName:
                            description: The container's name.
                            type: string
                          target:
                            description: The requests that an updated pod gets.
                            type: object
                            additionalProperties: *quantity
                          lowerBound:
                            description: A request below this makes the pod due for an update.
                            type: object
                            additionalProperties: *quantity
                          upperBound:
                            description: A request above this makes the pod due for an update.
                            type: object
                            additionalProperties: *quantity
                          uncappedTarget:
                            description: The target before minAllowed and maxAllowed.
                            type: object
                            additionalProperties: *quantity
                conditions:
                  description: Whether there is advice, and why not. Sorted by type.
                  type: array
                  items:
                    type: object
                    required: [status, type]
                    properties:
                      <<: &condition
                        type:
                          description: What the condition is about, such as RecommendationProvided.
                          type: string
                        status:
                          description: True or False.
                          type: string
                        lastTransitionTime:
                          description: When the status last changed.
                          type: string
                          format: date-time
                        reason:
                          description: The cause, in one word.
                          type: string
                        message:
                          description: The cause, for people.
                          type: string
                      observedGeneration: *observedGeneration
    # Not served, but listed: the API server refuses an update that drops a version which an
    # older installation still names in status.storedVersions.
    - name: v1beta2
      served: false
      storage: false
      deprecated: true
      deprecationWarning: autoscaling.k8s.io/v1beta2 API is deprecated
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: The former version of VerticalPodAutoscaler. Use v1.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [targetRef]
              properties:
                targetRef: *targetRef
                updatePolicy:
                  type: object
                  properties:
                    updateMode:
                      type: string
                      enum: ["Off", Initial, Recreate, Auto]
                resourcePolicy:
                  type: object
                  properties:
                    containerPolicies:
                      type: array
                      items:
                        type: object
                        properties:
                          containerName: *containerName
                          mode: *mode
                          minAllowed: *minAllowed
                          maxAllowed: *maxAllowed
            status:
              type: object
              properties:
                recommendation: *recommendation
                conditions:
                  type: array
                  items:
                    type: object
                    required: [status, type]
                    properties: *condition

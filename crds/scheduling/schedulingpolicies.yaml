# Kupid's two kinds, for a cluster that does not have them: `kubectl apply -f crds/scheduling/`.
# They are one List so that they can share a schema. The schema is strict because whatever a policy
# says ends up in pods, and the API server refuses a pod with a malformed term.
apiVersion: v1
kind: List
items:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: podschedulingpolicies.kupid.gardener.cloud
    spec:
      group: kupid.gardener.cloud
      scope: Namespaced
      names:
        kind: PodSchedulingPolicy
        listKind: PodSchedulingPolicyList
        plural: podschedulingpolicies
        singular: podschedulingpolicy
      versions:
        - name: v1alpha1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              description: Adds scheduling criteria to new pods in its namespace.
              type: object
              required: [spec]
              properties:
                apiVersion: {type: string}
                kind: {type: string}
                metadata: {type: object}
                spec:
                  type: object
                  properties: &criteria
                    podSelector:
                      <<: &selector
                        type: object
                        x-kubernetes-map-type: atomic
                        properties:
                          matchLabels: &labels
                            type: object
                            maxProperties: 64
                            additionalProperties: &value
                              type: string
                              maxLength: 63
                              pattern: '^([A-Za-z0-9]([\w.-]*[A-Za-z0-9])?)?$'
                          matchExpressions:
                            type: array
                            maxItems: 32
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key: &key
                                  type: string
                                  maxLength: 317
                                  pattern: '^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$'
                                operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                                values: &values {type: array, items: *value}
                              x-kubernetes-validations:
                                - &needsValues
                                  rule: >-
                                    (self.operator in ['Exists', 'DoesNotExist']) !=
                                    (has(self.values) && size(self.values) > 0)
                                  message: Exists and DoesNotExist take no values, and the other operators need some
                      description: By the pod's labels. No pod when absent, and every pod when empty.
                    nodeName:
                      description: For a pod that names no node and has no scheduling gate.
                      type: string
                      maxLength: 253
                      pattern: &name '^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$'
                    schedulerName:
                      description: For a pod that names no scheduler, or default-scheduler.
                      type: string
                      maxLength: 253
                      pattern: *name
                    nodeSelector:
                      <<: *labels
                      description: The keys that the pod lacks are added.
                      x-kubernetes-validations:
                        - rule: self.all(key, key.matches('^([a-z0-9.-]+/)?[A-Za-z0-9_.-]+$'))
                          message: every key must be a label's name
                    tolerations:
                      description: Appended, unless the pod has an equal one.
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        properties:
                          key:
                            <<: *key
                            pattern: '^(([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$'
                          operator: {type: string, enum: ["", Equal, Exists]}
                          value: *value
                          effect: {type: string, enum: ["", NoSchedule, PreferNoSchedule, NoExecute]}
                          tolerationSeconds: {type: integer, format: int64}
                        x-kubernetes-validations:
                          - rule: >-
                              has(self.operator) && self.operator == 'Exists'
                              ? !has(self.value) || self.value == ''
                              : has(self.key) && self.key != ''
                            message: Exists takes no value, and Equal needs a key
                          - rule: >-
                              !has(self.tolerationSeconds) ||
                              has(self.effect) && self.effect == 'NoExecute'
                            message: tolerationSeconds needs the effect NoExecute
                    affinity:
                      type: object
                      properties:
                        nodeAffinity:
                          type: object
                          properties:
                            requiredDuringSchedulingIgnoredDuringExecution:
                              description: Must hold as well as the pod's own.
                              type: object
                              required: [nodeSelectorTerms]
                              properties:
                                nodeSelectorTerms:
                                  type: array
                                  minItems: 1
                                  maxItems: 32
                                  items: &nodeTerm
                                    type: object
                                    minProperties: 1
                                    properties:
                                      matchExpressions:
                                        type: array
                                        maxItems: 32
                                        items:
                                          type: object
                                          required: [key, operator]
                                          properties:
                                            key: *key
                                            operator:
                                              type: string
                                              enum: [In, NotIn, Exists, DoesNotExist, Gt, Lt]
                                            values: *values
                                          x-kubernetes-validations:
                                            - *needsValues
                                            - rule: >-
                                                !(self.operator in ['Gt', 'Lt']) ||
                                                has(self.values) && size(self.values) == 1
                                              message: Gt and Lt take one value
                                      matchFields:
                                        type: array
                                        maxItems: 32
                                        items:
                                          type: object
                                          required: [key, operator, values]
                                          properties:
                                            key: {type: string, enum: [metadata.name]}
                                            operator: {type: string, enum: [In, NotIn]}
                                            values:
                                              type: array
                                              minItems: 1
                                              maxItems: 1
                                              items: {type: string, minLength: 1, pattern: *name}
                            preferredDuringSchedulingIgnoredDuringExecution:
                              description: Appended, unless the pod has an equal one.
                              type: array
                              maxItems: 32
                              items:
                                type: object
                                required: [weight, preference]
                                properties:
                                  weight: &weight {type: integer, format: int32, minimum: 1, maximum: 100}
                                  preference: *nodeTerm
                        podAffinity: &podAffinity
                          description: Each term is appended, unless the pod has an equal one.
                          type: object
                          properties:
                            requiredDuringSchedulingIgnoredDuringExecution:
                              type: array
                              maxItems: 32
                              items: &podTerm
                                type: object
                                required: [topologyKey]
                                properties:
                                  topologyKey: *key
                                  labelSelector: *selector
                                  namespaceSelector: *selector
                                  namespaces: {type: array, items: {type: string, minLength: 1, pattern: *name}}
                                  matchLabelKeys: {type: array, items: *key}
                                  mismatchLabelKeys: {type: array, items: *key}
                            preferredDuringSchedulingIgnoredDuringExecution:
                              type: array
                              maxItems: 32
                              items:
                                type: object
                                required: [weight, podAffinityTerm]
                                properties:
                                  weight: *weight
                                  podAffinityTerm: *podTerm
                        podAntiAffinity: *podAffinity
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: clusterpodschedulingpolicies.kupid.gardener.cloud
    spec:
      group: kupid.gardener.cloud
      scope: Cluster
      names:
        kind: ClusterPodSchedulingPolicy
        listKind: ClusterPodSchedulingPolicyList
        plural: clusterpodschedulingpolicies
        singular: clusterpodschedulingpolicy
      versions:
        - name: v1alpha1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              description: Adds scheduling criteria to new pods in the namespaces that it selects.
              type: object
              required: [spec]
              properties:
                apiVersion: {type: string}
                kind: {type: string}
                metadata: {type: object}
                spec:
                  type: object
                  properties:
                    <<: *criteria
                    namespaceSelector:
                      <<: *selector
                      description: By the namespace's labels. None when absent, and all when empty.

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: verticalpodautoscaleroverrides.snug.vpa
spec:
  group: snug.vpa
  scope: Namespaced
  names:
    kind: VerticalPodAutoscalerOverride
    listKind: VerticalPodAutoscalerOverrideList
    plural: verticalpodautoscaleroverrides
    singular: verticalpodautoscaleroverride
    shortNames: [vpaoverride]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Action, type: string, jsonPath: .spec.action}
        - {name: Kind, type: string, jsonPath: .spec.targetRef.kind}
        - {name: Workload, type: string, jsonPath: .spec.targetRef.name}
        - {name: Since, type: date, jsonPath: .spec.since}
      schema:
        openAPIV3Schema:
          description: >-
            Stops or reverts the sizing of one workload, or stops that of a namespace, until it is
            deleted. `vpa stop` and `vpa revert` write it, and `vpa resume` deletes it.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [action]
              x-kubernetes-validations:
                - rule: self.action == 'Stop' || has(self.targetRef)
                  message: a Revert needs a targetRef
                - rule: self.action == 'Revert' || !has(self.size)
                  message: only a Revert has a size
              properties:
                action:
                  description: >-
                    Stop touches no pod, and gives new pods the size of the running ones. Revert
                    takes the pods to `size`, and keeps them there.
                  type: string
                  enum: [Stop, Revert]
                since:
                  description: Of a workload's overrides the latest counts. Absent, it is the time of creation.
                  type: string
                  format: date-time
                targetRef:
                  description: The workload, as its VPA names it. Absent, it is all in the namespace.
                  type: object
                  required: [kind, name]
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string, minLength: 1}
                    name: {type: string, minLength: 1}
                size:
                  description: Requests and limits, by container. Absent, they are the template's.
                  type: object
                  x-kubernetes-map-type: atomic
                  maxProperties: 1000
                  additionalProperties:
                    type: object
                    properties:
                      requests: &amounts
                        type: object
                        properties:
                          cpu: &quantity
                            type: string
                            maxLength: 32
                            pattern: '^[0-9]+(\.[0-9]+)?([KMGTPE]i|[numkMGTPE]|e-?[0-9]{1,2})?$'
                          memory: *quantity
                      limits: *amounts

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterverticalpodautoscaleroverrides.snug.vpa
spec:
  group: snug.vpa
  scope: Cluster
  names:
    kind: ClusterVerticalPodAutoscalerOverride
    listKind: ClusterVerticalPodAutoscalerOverrideList
    plural: clusterverticalpodautoscaleroverrides
    singular: clusterverticalpodautoscaleroverride
    shortNames: [clustervpaoverride]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Action, type: string, jsonPath: .spec.action}
        - {name: Since, type: date, jsonPath: .spec.since}
      schema:
        openAPIV3Schema:
          description: >-
            Stops the sizing of every workload until it is deleted. `vpa stop -A` writes it, and
            `vpa resume -A` deletes it.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [action]
              properties:
                action:
                  description: Stop touches no pod, and gives new pods the size of the running ones.
                  type: string
                  enum: [Stop]
                since:
                  description: Of a workload's overrides the latest counts. Absent, it is the time of creation.
                  type: string
                  format: date-time

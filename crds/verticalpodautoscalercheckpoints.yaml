# The schema is that of Kubernetes VPA 1.7.1, so what either has learned is read by the other.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: verticalpodautoscalercheckpoints.autoscaling.k8s.io
  annotations:
    # The API server refuses a CRD in a *.k8s.io group without this.
    api-approved.kubernetes.io: https://github.com/kubernetes/kubernetes/pull/63797
spec:
  group: autoscaling.k8s.io
  scope: Namespaced
  names:
    kind: VerticalPodAutoscalerCheckpoint
    listKind: VerticalPodAutoscalerCheckpointList
    plural: verticalpodautoscalercheckpoints
    singular: verticalpodautoscalercheckpoint
    shortNames: [vpacheckpoint]
  versions:
    # There is no status subresource: one write stores the whole checkpoint.
    - name: v1
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema:
          description: One container's usage history, which the recommender reads when it starts.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Whose history this is.
              type: object
              properties:
                vpaObjectName:
                  description: The VerticalPodAutoscaler, in this namespace.
                  type: string
                containerName:
                  description: The container's name.
                  type: string
            status:
              description: The history.
              type: object
              properties:
                version:
                  description: The format of this status, v3.
                  type: string
                lastUpdateTime: &time
                  description: When this was written.
                  type: string
                  format: date-time
                  nullable: true
                firstSampleStart:
                  <<: *time
                  description: The time of the oldest CPU sample.
                lastSampleStart:
                  <<: *time
                  description: The time of the newest CPU sample.
                totalSamplesCount:
                  description: How many CPU samples were taken.
                  type: integer
                cpuHistogram: &histogram
                  description: The distribution of CPU usage.
                  type: object
                  properties:
                    referenceTimestamp:
                      <<: *time
                      description: The instant from which the weights decay.
                    bucketWeights:
                      description: Each bucket's weight by its index, scaled to an integer.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    totalWeight:
                      description: The sum of the weights before scaling.
                      type: number
                memoryHistogram:
                  <<: *histogram
                  description: The distribution of memory peaks.
    # Not served, but listed: the API server refuses an update that drops a version which an
    # older installation still names in status.storedVersions.
    - name: v1beta2
      served: false
      storage: false
      schema: *schema

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: verticalpodautoscalerstates.snug.vpa
spec:
  group: snug.vpa
  scope: Namespaced
  names:
    kind: VerticalPodAutoscalerState
    listKind: VerticalPodAutoscalerStateList
    plural: verticalpodautoscalerstates
    singular: verticalpodautoscalerstate
    shortNames: [vpastate]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Back-off, type: string, jsonPath: .status.updater.backOff.reason}
        - {name: Until, type: string, jsonPath: .status.updater.backOff.until}
        - {name: Failures, type: integer, jsonPath: .status.updater.failures}
        - {name: Node class, type: string, jsonPath: .status.recommender.nodeClass.value, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: What Snug remembers of the VerticalPodAutoscaler of the same name. Snug writes it.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            status:
              type: object
              properties:
                updater:
                  description: The updater's fields.
                  type: object
                  # Each part has one writer, which applies it whole. Merged field by field, an object
                  # that loses its last field would become null, and the API server would refuse it.
                  x-kubernetes-map-type: atomic
                  properties:
                    target: &reference
                      description: A workload in this namespace.
                      type: object
                      required: [kind, name]
                      properties:
                        kind: {type: string}
                        name: {type: string}
                        group: {type: string, description: Only of a custom kind.}
                    vpaUid: {type: string}
                    vpaGeneration:
                      description: Another generation of the same VPA ends a back-off.
                      type: integer
                    templateRevision:
                      description: A checksum of the pod template. Another one ends a back-off.
                      type: integer
                    revertedAt:
                      description: The time of the revert that is in force. Another one ends a back-off.
                      type: string
                      format: date-time
                    outdatedAt:
                      description: Pods that were created by then are of an earlier template.
                      type: string
                      format: date-time
                    lastGood:
                      description: The pod that most recently became Ready.
                      type: object
                      required: [size]
                      properties:
                        controller: *reference
                        size: &size
                          description: Requests and limits, by container.
                          type: object
                          additionalProperties:
                            type: object
                            properties:
                              requests: &quantities
                                type: object
                                additionalProperties: {type: string}
                              limits: *quantities
                    backOff:
                      description: A replacement has failed, and no pod is evicted for a while.
                      type: object
                      required: [reason, message, until]
                      properties:
                        reason: {type: string}
                        message: {type: string, description: For people. Nothing is read out of it.}
                        until: &instant {type: string, format: date-time}
                        failedSize: *size
                        shortController: *reference
                        stuckPod: {type: string, description: The UID of the pod that found no node.}
                        lackedRoom: {type: boolean, description: No node had room for that pod.}
                        webhookStarted:
                          description: The latest start of the webhook before it missed a pod.
                          type: string
                    sizeHold:
                      description: The most that the webhook gives new pods of this template.
                      type: object
                      required: [reason, atMost, since]
                      properties:
                        reason: {type: string}
                        atMost: &by-container
                          type: object
                          additionalProperties: *quantities
                        since: *instant
                        templateRevision: {type: integer}
                    failures:
                      description: Back-offs since a replacement last became Ready. Each doubles the next.
                      type: integer
                    rollout:
                      description: The pods that are on their way.
                      type: object
                      required: [newestAt]
                      properties:
                        newestAt:
                          description: When the newest pods were created. A later one is a replacement.
                          type: string
                          format: date-time
                        newestPods: &uids
                          type: array
                          items: {type: string, description: A pod's UID.}
                        pending:
                          type: array
                          items: &replacement
                            description: A pod that has gone, until its replacement is Ready.
                            type: object
                            required: [before, after]
                            properties:
                              before: *size
                              after: *size
                              controller: *reference
                              since: *instant
                              evictedPod: {type: string}
                              newPod: {type: string}
                              wasReady: {type: boolean}
                              wasDown: {type: boolean}
                              webhookStarted: {type: string}
                              waitedPasses: {type: integer}
                        evicting: *replacement
                        pods:
                          description: How many there were before an eviction. Each one fewer went like `evicting`.
                          type: integer
                        getsThrough: {type: boolean, description: A replacement has come back sized.}
                        proven: {type: boolean, description: A replacement has become Ready.}
                    deploymentRollout:
                      description: A rollout that the updater has started. It is noted before the Deployment is patched.
                      type: object
                      required: [restartedAt, generation, replacement]
                      properties:
                        restartedAt: {type: string, description: The template's annotation snug.vpa/restarted-at.}
                        generation: {type: integer, description: The Deployment's before the patch.}
                        replacement: *replacement
                        earlierRestartedAt: {type: string, description: What an undo restores.}
                        failure: {type: string, description: Why it is to be undone.}
                        confirmed: {type: boolean, description: The patch is known to have been stored.}
                    rounds:
                      description: How often each pod has been taken down for these targets.
                      type: object
                      required: [targets, lastAt]
                      properties:
                        targets: *by-container
                        lastAt: *instant
                        completed: {type: integer}
                        podsInThis: {type: integer}
                        nearest: {type: number}
                    restartingPods: *uids
                    refusedLimits:
                      description: By container, why a node has refused a lower memory limit.
                      type: object
                      additionalProperties: {type: string}
                    probation:
                      description: How smaller sizes have worked out.
                      type: object
                      properties:
                        provenSize: *size
                        watches:
                          description: By UID, the pods whose size was lowered of late.
                          type: object
                          additionalProperties: &watch
                            type: object
                            required: [pod, before, size, since, startSeconds]
                            properties:
                              pod: {type: string}
                              before: *size
                              size: *size
                              since: *instant
                              startSeconds: {type: integer, description: How long it may take to be Ready.}
                              restarts: {type: integer, description: Any more are a sign of harm.}
                              readySince: *instant
                              wellSince: *instant
                              passed: {type: boolean}
                              failedBefore: {type: boolean}
                              recovering: {type: boolean, description: It has failed for another cause.}
                              excusedAt: *instant
                              earlierPods:
                                description: Names of pods that ran at the old size.
                                type: array
                                items: {type: string}
                        rollback:
                          description: One that has yet to show whether the size was to blame.
                          type: object
                          required: [harmedPod, sign, failedSize, startSeconds]
                          properties:
                            harmedPod: {type: string, description: Its UID.}
                            sign: {type: string}
                            failedSize: *size
                            startSeconds: {type: integer}
                            atStart: {type: boolean}
                            restores: &limits
                              description: Limits that return to the template's.
                              type: array
                              items:
                                type: object
                                required: [container, resource]
                                properties:
                                  container: {type: string}
                                  resource: {type: string}
                                  until: *instant
                            otherPods: *uids
                            checkedPod: {type: string, description: The UID of the pod that has the larger size.}
                            check: *watch
                            uncured: {type: boolean, description: A resize has not brought the pod back.}
                        heldSize:
                          description: The least that pods get until the next try.
                          type: object
                          required: [size, message, since]
                          properties:
                            size: *size
                            message: {type: string, description: For people. Nothing is read out of it.}
                            since: *instant
                            until: *instant
                            sparesWellPods: {type: boolean, description: Running pods that are well may keep less.}
                        failedSizes:
                          type: array
                          items:
                            type: object
                            required: [container, resource, at]
                            properties:
                              container: {type: string}
                              resource: {type: string}
                              at: *instant
                              request: {type: string}
                              limit: {type: string}
                              alone: {type: boolean, description: No other resource was suspected with it.}
                              atStart: {type: boolean, description: A pod could not start at it.}
                        restoredLimits: *limits
                        blamed: {type: integer, description: Rollbacks that cured. Each doubles the wait.}
                        cleared: {type: integer, description: Rollbacks that did not.}
                        outages: {type: integer, description: Probations in a row in which the other pods failed too.}
                    floors:
                      description: The least that the webhook gives new pods.
                      type: array
                      items:
                        type: object
                        required: [guard, reason, message, atLeast]
                        properties:
                          guard: {type: string}
                          reason: {type: string}
                          message: {type: string}
                          atLeast: *size
                          inPlaceOnly: {type: boolean, description: A new pod may have less.}
                          butFirst: {type: boolean, description: One new pod may have less.}
                          until: *instant
                    growth:
                      description: By container, a memory limit that has only gone up.
                      type: object
                      additionalProperties:
                        type: object
                        required: [fromLimit, limit, roseAt]
                        properties:
                          fromLimit: {type: string}
                          limit: {type: string}
                          roseAt: *instant
                    running:
                      description: What new pods get during a stop, unless their template's resources differ from all of these.
                      type: object
                      required: [size]
                      properties:
                        size: *size
                        templates: {type: array, items: *size}
                        reverted: {type: boolean, description: A revert gave the pods that size.}
                    journal:
                      description: The latest changes, oldest first. `vpa history` shows them.
                      type: array
                      items:
                        type: object
                        required: [number, at, before, after, cause, method, outcome, pods]
                        properties:
                          number: {type: integer}
                          at: *instant
                          before: *size
                          after: *size
                          cause: {type: string}
                          method: {type: string}
                          outcome: {type: string}
                          pods: {type: integer, description: How many pods were changed.}
                          lastAt: *instant
                          steps: {type: integer, description: How many routine changes it stands for. Absent is 1.}
                          message: {type: string, description: What went wrong.}
                    savings:
                      description: What the pods' templates request, less what the pods do. `vpa report --realised` shows it.
                      type: object
                      required: [since, totals, rate]
                      properties:
                        since: *instant
                        totals: &totals
                          description: From `since` until `at`.
                          type: object
                          required: [at]
                          properties:
                            at: *instant
                            millicoreSeconds: {type: integer}
                            mebibyteSeconds: {type: integer}
                            podSecondsWithoutTemplate: {type: integer}
                            oomKills: {type: integer}
                            rollbacks: {type: integer}
                        rate:
                          description: What has been saved at each moment since `totals.at`.
                          type: object
                          properties:
                            cpuMillis: {type: integer}
                            memoryBytes: {type: integer}
                            podsWithoutTemplate: {type: integer}
                        midnights:
                          description: Earlier totals, oldest first. Between two that are more than a day apart, the rate was steady.
                          type: array
                          items: *totals
                recommender:
                  description: The recommender's fields.
                  type: object
                  properties:
                    nodeClass:
                      description: With the setting size-by, the VPA and the nodes that this record is for, and their advice.
                      type: object
                      x-kubernetes-map-type: atomic
                      required: [vpa, label, value]
                      properties:
                        vpa: {type: string}
                        label: {type: string}
                        value: {type: string}
                        recommender: {type: string, description: The advice counts only while the VPA names this one.}
                        historyBegins: *instant
                        containerRecommendations:
                          description: As in a VPA's status. Empty while the class has too little history.
                          type: array
                          items:
                            type: object
                            properties:
                              containerName: {type: string}
                              target: &advised {type: object, additionalProperties: {type: string}}
                              lowerBound: *advised
                              upperBound: *advised
                              uncappedTarget: *advised
                    totalDemand:
                      description: With the setting hpa size, the CPU advice under an HPA.
                      type: object
                      x-kubernetes-map-type: atomic
                      properties:
                        reason: {type: string}
                        message: {type: string}
                        since:
                          description: When the reason or the targets last changed.
                          type: string
                          format: date-time
                        targets:
                          description: By container. The guard hpa lets these through.
                          type: object
                          additionalProperties: {type: string}
                        previous:
                          description: And these, which the VPA's status may still have.
                          type: object
                          additionalProperties: {type: string}
                    memoryPeaks:
                      description: By container, the most that any replica has used in the window.
                      type: object
                      x-kubernetes-map-type: atomic
                      additionalProperties: {type: string}

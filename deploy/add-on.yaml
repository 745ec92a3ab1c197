# For those who keep upstream's manifests and swap only the images: what Snug can use beyond
# upstream's roles. Each part is optional; docs/install.md says what is off without it.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snug-add-on-guards
rules:
  - apiGroups: [""]
    resources: [persistentvolumes, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [snug.vpa]
    resources: [clusterverticalpodautoscaleroverrides, verticalpodautoscaleroverrides]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: snug-add-on-guards
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: snug-add-on-guards}
subjects:
  - {kind: ServiceAccount, name: vpa-updater, namespace: kube-system}
  - {kind: ServiceAccount, name: vpa-admission-controller, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snug-add-on-recommender
rules:
  # For the setting `hpa: size`.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  # For the memory peaks.
  - apiGroups: [snug.vpa]
    resources: [verticalpodautoscalerstates]
    verbs: [list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: snug-add-on-recommender
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: snug-add-on-recommender}
subjects:
  - {kind: ServiceAccount, name: vpa-recommender, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snug-add-on-updater
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
  # For the condition RecommendationApplied.
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers/status]
    verbs: [get, patch]
  - apiGroups: [snug.vpa]
    resources: [verticalpodautoscalerstates]
    verbs: [list, watch, create, patch, delete]
  # To see whether the API server can call the webhook.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: snug-add-on-updater
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: snug-add-on-updater}
subjects:
  - {kind: ServiceAccount, name: vpa-updater, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snug-add-on-webhook
rules:
  - apiGroups: [snug.vpa]
    resources: [verticalpodautoscalerstates]
    verbs: [list, watch]
  - apiGroups: [kupid.gardener.cloud]
    resources: [clusterpodschedulingpolicies, podschedulingpolicies]
    verbs: [list, watch]
  # Only ever a dry run, which shows whether the API server can reach the webhook.
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: snug-add-on-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: snug-add-on-webhook}
subjects:
  - {kind: ServiceAccount, name: vpa-admission-controller, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snug-add-on-policies
rules:
  - apiGroups: [snug.vpa]
    resources: [autoscalingpolicies]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: snug-add-on-policies
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: snug-add-on-policies}
subjects:
  - {kind: ServiceAccount, name: vpa-recommender, namespace: kube-system}
  - {kind: ServiceAccount, name: vpa-updater, namespace: kube-system}
  - {kind: ServiceAccount, name: vpa-admission-controller, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snug-add-on-fleet
rules:
  # For the VPAs that AutoscalingPolicies ask for.
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [create, patch, delete]
  - apiGroups: [snug.vpa]
    resources: [autoscalingpolicies/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: snug-add-on-fleet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: snug-add-on-fleet}
subjects:
  - {kind: ServiceAccount, name: vpa-recommender, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: snug-add-on-certificate
  namespace: kube-system
rules:
  # Used only if no certificate files are mounted.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [snug-webhook-certs]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: snug-add-on-certificate
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: snug-add-on-certificate}
subjects:
  - {kind: ServiceAccount, name: vpa-admission-controller, namespace: kube-system}
---
# Empty on purpose. Since it exists, the webhook needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: snug-webhook-certs
  namespace: kube-system
type: Opaque
---
# With these two, the roles view and edit allow `vpa history`, `stop`, `revert` and `resume`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snug-add-on-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalercheckpoints, verticalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [snug.vpa]
    resources: [verticalpodautoscaleroverrides, verticalpodautoscalerstates]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snug-add-on-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - apiGroups: [snug.vpa]
    resources: [verticalpodautoscaleroverrides]
    verbs: [create, patch, update, delete]

apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
resolvConf: ""
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
# So that a child can be killed alone, as under cgroup v1.
singleProcessOOMKill: true
# Or a test would wait for up to five minutes for the next turn of a crash loop.
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 10s}

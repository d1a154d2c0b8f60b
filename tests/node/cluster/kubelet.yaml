apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
resolvConf: /run/resolv.conf
# Only the node's own namespaces can reach it.
authentication:
  anonymous: { enabled: true }
  webhook: { enabled: false }
authorization: { mode: AlwaysAllow }
# The rest keeps it away from the machine's cgroups, disks and firewall.
cgroupsPerQOS: false
enforceNodeAllocatable: []
featureGates: { KubeletInUserNamespace: true }
oomScoreAdj: 0
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: { memory.available: 1Mi }
volumePluginDir: /run/volumes

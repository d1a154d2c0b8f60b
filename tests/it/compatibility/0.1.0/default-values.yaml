# docs/chart.md has more on each value.

image:
  # A placeholder: no image is published. Build deploy/Containerfile, and name yours here.
  repository: example.invalid/slicedns
  # Empty is the chart's appVersion. TAG@sha256:DIGEST pins it.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

replicas: 3

# The Services to answer for, in any namespace: names, or prefixes ending in *. Empty is all.
services: [etcd-discovery]

# The Pods whose own addresses count as evidence. Empty turns that off, with the access to Pods.
# Then a member with no slice of its own waits for the EndpointSlice controller, and a dead
# Pod's own slice keeps winning until it is replaced or collected.
podSelector: app=etcd

# The cluster's domain.
zone: cluster.local

# Threads for queries. With no CPU limit, slicedns would otherwise start one for each of the node's CPUs.
workers: 2

# Seconds to keep answering after SIGTERM. The grace period is 10 s longer.
lameduck: 5

# More flags for `slicedns serve`, such as --log-format=json.
extraArgs: []

service:
  # A fixed address keeps CoreDNS's wiring valid across a reinstall. Empty lets the cluster choose.
  clusterIP: ""

# Listen on the nodes' addresses, so that CoreDNS can name replicas with no Service between.
# The namespace must be at the privileged Pod Security level.
hostNetwork:
  enabled: false
  dnsPort: 1053
  adminPort: 9153

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: system-cluster-critical

# Enough for 2,500 control planes; with `services: []` ask for 128Mi. See docs/performance.md.
# No limits: a throttled DNS server drops queries.
resources:
  requests:
    cpu: 100m
    memory: 64Mi

# Ingress only. Each list holds NetworkPolicy peers; an empty one admits nobody.
networkPolicy:
  enabled: true
  dnsFrom:
    - namespaceSelector:
        matchExpressions:
          - key: kubernetes.io/metadata.name
            operator: In
            values: [kube-system, openshift-dns]
  adminFrom:
    - namespaceSelector:
        matchExpressions:
          - key: kubernetes.io/metadata.name
            operator: In
            values:
              - monitoring
              - openshift-monitoring
              - openshift-user-workload-monitoring
              # Where AKS runs its collector.
              - kube-system

# Needs the Prometheus Operator's CRDs.
podMonitor:
  enabled: false
  # For your Prometheus's podMonitorSelector.
  labels: {}

# A PrometheusRule. It needs the same CRDs, and the PodMonitor or a scrape with its labels.
alerts:
  enabled: false
  # For your Prometheus's ruleSelector.
  labels: {}
  # Where your people read docs/operations.md. Each alert links to its section.
  runbookUrl: docs/operations.md

# A ConfigMap with dashboard.json, for Grafana's sidecar.
dashboard:
  enabled: false
  labels: { grafana_dashboard: "1" }

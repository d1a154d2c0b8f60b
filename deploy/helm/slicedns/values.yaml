# The table in docs/reference.md is generated from this file, with the comment above each key.

image:
  # A placeholder: no image is published. Build deploy/Containerfile, and name yours here.
  repository: example.invalid/slicedns
  # Empty is the chart's appVersion. TAG@sha256:DIGEST pins it.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# With 0, CoreDNS goes back to its own answers, or on OpenShift to the standby's.
# WARNING: on OpenShift with no standby, etcd's names then fail until the wiring is removed.
replicas: 3

# Objects take the release's name. nameOverride is added to it, and replaces "slicedns" in the Pods'
# app.kubernetes.io/name. fullnameOverride replaces it. Set them only at the first install.
nameOverride: ""
fullnameOverride: ""

# For every Pod of the chart.
podLabels: {}
podAnnotations: {}

# The Services to answer for, in any namespace: names, or prefixes ending in *. Empty is all.
# These are HyperShift's two for etcd, and those of its shards.
services: [etcd-discovery, etcd-discovery-*, etcd-client, etcd-client-*]

# The Pods whose own addresses count as evidence. Empty turns that off, with the access to Pods.
# Then a member with no slice of its own waits for the EndpointSlice controller, and a dead
# Pod's own slice keeps winning until it is replaced or collected.
# Each shard has an app label of its own, so this takes the Pods of every StatefulSet.
podSelector: statefulset.kubernetes.io/pod-name

# The cluster's domain.
zone: cluster.local

# Threads for queries. With no CPU limit, slicedns would otherwise start one for each of the node's CPUs.
workers: 2

# Seconds to keep answering after SIGTERM. The grace period is 10 s longer.
lameduck: 5

# Stock CoreDNS servers of your own, as IP or IP:PORT, to relay other names to. The standby comes first.
fallback: []

# The cluster DNS's address, as IP or IP:PORT. Each replica keeps checking that it reaches slicedns,
# and alerts say when it doesn't, as they will until the wiring is in place. Without this, no
# alert does, and a replica that alone is cut off from the API server can't hand the names back.
# Helm's notes give the address.
canary: ""
# SERVICE.NAMESPACE for it to ask below, if the wiring hands over only some namespaces.
# It needs canary, and a Service that is in services.
canaryName: ""

# A stock CoreDNS that slicedns relays other names to, and that answers when slicedns can't.
# It is for OpenShift.
standby:
  enabled: false
  # Required: a whole image reference, whose entry point is CoreDNS.
  image: ""
  # Required: a free address in the Service network.
  clusterIP: ""
  # WARNING: while the wiring is in place, 0 makes every Service name of the cluster fail.
  replicas: 3
  # For that reason Helm leaves the standby running when it is uninstalled, and refuses to turn it off.
  # Set this to false, in an upgrade of its own, once the wiring is gone.
  keep: true
  # CoreDNS's peak at 2,500 control planes. Ask for what one of your DNS Pods uses.
  resources:
    requests:
      cpu: 200m
      memory: 1536Mi
  # Where outside names and unknown addresses go, in order. The file holds the node's resolvers.
  # Never the cluster's DNS, which would loop.
  upstreams: [/etc/resolv.conf]
  # Zones with resolvers of their own, each as { zones: [...], upstreams: [...] }.
  servers: []
  # With hostNetwork: NetworkPolicy peers that cover the nodes that slicedns relays from.
  relayFrom: []
  # 0 leaves the user to OpenShift, or to the image.
  runAsUser: 0
  nodeSelector: {}
  tolerations: []
  affinity: {}

# More flags for `slicedns serve`, such as --log-format=json.
extraArgs: []

service:
  # A fixed address keeps CoreDNS's wiring valid across a reinstall. Empty lets the cluster choose.
  clusterIP: ""
  # A small Deployment writes the Service's endpoints, so that they never wait for the
  # EndpointSlice controller. false gives a plain Service with a selector.
  selectorless: true
  # These two are for the standby's Service too.
  annotations: {}
  # SingleStack, PreferDualStack or RequireDualStack. Empty is the cluster's default, SingleStack.
  ipFamilyPolicy: ""

# Corrects the slices that the EndpointSlice controller is late with.
# Its role can write every EndpointSlice in the cluster: turn it on in one release only.
backfill:
  enabled: false
  # Names, or prefixes ending in *. These are what a HyperShift control plane needs to become
  # Available, however it is published, and etcd's shards.
  services:
    - etcd-discovery
    - etcd-discovery-*
    - etcd-client
    - etcd-client-*
    - kube-apiserver
    - kube-apiserver-private
    - kube-apiserverlb
    - konnectivity-server
    - konnectivity-server-local
    - openshift-apiserver
    - router
    - private-router
  # It must take in the Pods of those Services. A shard's app label is etcd-NAME, and a selector
  # has no prefixes, so this names the apps to leave out. To cover another Service, take its app off.
  podSelector: >-
    hypershift.openshift.io/hosted-control-plane, app, app notin (aws-node-termination-handler,
    capi-provider-controller-manager, catalog-operator, certified-operators-catalog,
    cloud-controller-manager, cloud-credential-operator, cloud-network-config-controller,
    cluster-api, cluster-autoscaler, cluster-image-registry-operator, cluster-network-operator,
    cluster-node-tuning-operator, cluster-policy-controller, cluster-storage-operator,
    cluster-version-operator, community-operators-catalog, control-plane-operator,
    control-plane-pki-operator, csi-snapshot-controller, csi-snapshot-controller-operator,
    dns-operator, endpoint-resolver, featuregate-generator, hosted-cluster-config-operator,
    ignition-server, ignition-server-proxy, ingress-operator, karpenter, karpenter-operator,
    konnectivity-agent, kube-controller-manager, kube-scheduler, kube-storage-version-migrator,
    kubevirt-csi-driver, machine-approver, metrics-proxy, multus-admission-controller,
    network-node-identity, oauth-openshift, olm-operator, openshift-controller-manager,
    openshift-oauth-apiserver, openshift-route-controller-manager, ovnkube-control-plane,
    packageserver, redhat-operators-catalog)
  # Seconds for which the controller's slices may differ from a Pod.
  grace: 5
  # The most writes a second.
  rate: 50
  # One writes, and the others stand by.
  replicas: 2
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
  # More flags for `slicedns backfill`, such as --log-format=json.
  extraArgs: []

# Listen on the nodes' addresses, so that CoreDNS can name replicas with no Service between.
# The namespace must be at the privileged Pod Security level.
hostNetwork:
  enabled: false
  # OpenShift's nodes on AWS reach each other only on 9000-9999 and 30000-32767: use 9053 there.
  dnsPort: 1053
  adminPort: 9153

# Placement, as in a Pod. Replicas are spread over nodes, and over zones where possible.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: system-cluster-critical

# Enough for 2,500 control planes; with `services: []` ask for 192Mi.
# No limits: a throttled DNS server drops queries.
resources:
  requests:
    cpu: 100m
    memory: 64Mi

# Ingress only. Each list holds NetworkPolicy peers; an empty one admits nobody.
networkPolicy:
  enabled: true
  # Who may query. A forwarder on the host network, such as NodeLocal DNS, needs an ipBlock.
  dnsFrom:
    - namespaceSelector:
        matchExpressions:
          - key: kubernetes.io/metadata.name
            operator: In
            values: [kube-system, openshift-dns]
  # Who may scrape.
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
              # Where ARO-HCP runs its agent.
              - prometheus

# Puts slicedns's requests in the API server's workload-high priority level, beside CoreDNS's.
# It is left out where the cluster has no FlowSchema API.
flowSchema:
  enabled: true

# Needs the Prometheus Operator's CRDs.
podMonitor:
  enabled: false
  # azmonitoring.coreos.com for Azure's managed Prometheus.
  apiGroup: monitoring.coreos.com
  # For your Prometheus's podMonitorSelector.
  labels: {}

# A PrometheusRule. It needs the same CRDs, and the PodMonitor or a scrape with its labels.
# A Prometheus agent evaluates no rules: docs/operations.md says where to load them instead.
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

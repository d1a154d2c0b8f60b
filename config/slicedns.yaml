# Every setting of `slicedns serve`, at its default: slicedns serve --config config/slicedns.yaml
#
# A key is the flag's name. Flags beat SLICEDNS_* variables, which beat this file.
# Relative paths start at the working directory.

# The cluster to watch. Unset: the Pod's own ServiceAccount, then $KUBECONFIG or ~/.kube/config.
kubeconfig:

# Serve objects from this YAML or JSON file, or folder of them, instead of a cluster.
from-file:

# Where to answer, over UDP and TCP. "[::]:1053" is every address of both families.
listen:
  - 127.0.0.1:1053

# Where to serve /healthz, /readyz and /metrics.
admin-listen: 127.0.0.1:9153

# The clients that `status`, `explain`, `verify` and `diff` may come from. Their routes list
# every tenant's names. Probes and metrics are open to all.
admin-allow: [127.0.0.0/8, "::1/128"]

# The cluster's DNS domain.
zone: cluster.local

# Serve only these Services, in every namespace: names, or prefixes ending in *.
# Other names are REFUSED. Empty: every Service. Plain names also narrow the watches.
service: []

# A slice whose endpointslice.kubernetes.io/managed-by label has one of these
# values is self-registered, and wins for the members that it names.
self-registered-by:
  - etcd-self-register.hypershift.openshift.io
  - control-plane-operator

# Let the Pods with these labels, such as app=etcd, give their own addresses and refute
# stale endpoints. It needs list and watch on Pods. Unset: no Pod is read.
pod-selector:

# Seconds that a record, and a denial, may be cached.
ttl: 5
negative-ttl: 1

# Unknown addresses in these ranges get NXDOMAIN instead of REFUSED. Only for a
# forwarder with no fallback: it also denies PTRs that stock CoreDNS would give.
reverse-cidr: []

# Answer only clients in these ranges; others are REFUSED. Empty: every client.
allow: []

# Relay the zone's and the reverse zones' other names to these stock CoreDNS servers, in
# this order, instead of refusing them. The port is 53 unless given.
fallback: []

# Keep checking that this cluster DNS reaches slicedns, for slicedns_canary_reached, and hand it
# the names while only slicedns is cut off from the API server.
# The port is 53 unless given. Unset: no check, and no such series.
canary:

# SERVICE.NAMESPACE for the canary to ask below, if the wiring routes only some names.
# Unset: a served Service, in a made-up namespace.
canary-name:

# UDP threads for each address, and TCP threads in all.
# Unset: the CPUs that cgroup and affinity allow.
workers:

# How long to keep answering after SIGTERM, while /readyz already fails.
lameduck: 5s

# text or json.
log-format: text

# error, warn, info or debug.
log-level: info

# Log one query in this many, with its client and its result. 0 is off.
query-log: 0

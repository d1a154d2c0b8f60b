apiVersion: v2
name: slicedns
description: A DNS server in which an etcd member's own EndpointSlice beats the controller's stale one
version: 0.3.0
appVersion: "0.3.0"
# For matchLabelKeys and unhealthyPodEvictionPolicy.
kubeVersion: ">=1.27.0-0"

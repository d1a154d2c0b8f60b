# One hosted control plane, a moment after etcd-0 was replaced.
#
# The EndpointSlice controller is late: its slice still says that etcd-0 is
# 10.128.0.5. The new Pod's own slice says 10.128.4.17, and that one wins.
# Edit this file while slicedns runs, and the answers follow.
apiVersion: v1
kind: Service
metadata:
  name: etcd-discovery
  namespace: clusters-demo
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: etcd
  ports:
    - name: peer
      port: 2380
    - name: etcd-client
      port: 2379
---
# The controller's slice.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: etcd-discovery-x7k2p
  namespace: clusters-demo
  labels:
    kubernetes.io/service-name: etcd-discovery
    service.kubernetes.io/headless: ""
    endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io
addressType: IPv4
ports:
  - name: peer
    port: 2380
  - name: etcd-client
    port: 2379
endpoints:
  - hostname: etcd-0
    addresses: [10.128.0.5]
  - hostname: etcd-1
    addresses: [10.128.1.6]
  - hostname: etcd-2
    addresses: [10.128.2.7]
---
# etcd-0's own slice.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: etcd-discovery-self-etcd-0
  namespace: clusters-demo
  labels:
    kubernetes.io/service-name: etcd-discovery
    endpointslice.kubernetes.io/managed-by: etcd-self-register.hypershift.openshift.io
addressType: IPv4
ports:
  - name: peer
    port: 2380
  - name: etcd-client
    port: 2379
endpoints:
  - hostname: etcd-0
    addresses: [10.128.4.17]
---
# An ordinary dual-stack Service.
apiVersion: v1
kind: Service
metadata:
  name: kube-apiserver
  namespace: clusters-demo
spec:
  clusterIP: 172.30.0.10
  clusterIPs: [172.30.0.10, "fd02::10"]
  ports:
    - name: client
      port: 6443
---
# An alias for it.
apiVersion: v1
kind: Service
metadata:
  name: api
  namespace: clusters-demo
spec:
  type: ExternalName
  externalName: kube-apiserver.clusters-demo.svc.cluster.local

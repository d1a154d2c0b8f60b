# What `register` reads. The Service and the Pod are those of tests/it/real_cluster/register.rs.
apiVersion: v1
kind: Namespace
metadata: { name: clusters-demo }
---
apiVersion: v1
kind: Service
metadata: { name: etcd-discovery }
spec:
  clusterIP: None
  ports: [{ name: peer, port: 2380 }, { name: etcd-client, port: 2379 }]
---
apiVersion: v1
kind: Pod
metadata: { name: etcd-0 }
spec:
  nodeName: node-a
  containers: [{ name: etcd, image: none }]

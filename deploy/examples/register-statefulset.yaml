# A StatefulSet whose Pods have their names before they start, however late the EndpointSlice
# controller is. Set both images, and apply it with register-role.yaml in one namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: etcd
---
# On OpenShift, bind slicedns-register-openshift in the same way.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slicedns-register
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: slicedns-register }
subjects:
  - { kind: ServiceAccount, name: etcd }
---
apiVersion: v1
kind: Service
metadata:
  name: etcd-discovery
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: etcd }
  ports:
    - { name: peer, port: 2380 }
    - { name: etcd-client, port: 2379 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  serviceName: etcd-discovery
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: etcd }
  template:
    metadata:
      labels: { app: etcd }
    spec:
      serviceAccountName: etcd
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: register
          image: example.invalid/slicedns:0.3.0
          args: [register, $(POD_NAME).etcd-discovery.$(NAMESPACE).svc]
          env:
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: POD_IPS, valueFrom: { fieldRef: { fieldPath: status.podIPs } } }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      containers:
        # Your own etcd, with its flags and its volume.
        - name: etcd
          image: example.invalid/etcd
          ports:
            - { name: peer, containerPort: 2380 }
            - { name: etcd-client, containerPort: 2379 }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }

# A plane's etcd. plane.rs fills in the words in braces, and shapes the last two objects.
apiVersion: v1
kind: ServiceAccount
metadata: { name: etcd }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: slicedns-register }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: slicedns-register }
subjects: [{ kind: ServiceAccount, name: etcd }]
---
# The node's API server enforces the permissions of owner references, as OpenShift's does.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: slicedns-register-openshift }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: slicedns-register-openshift }
subjects: [{ kind: ServiceAccount, name: etcd }]
---
apiVersion: v1
kind: Service
metadata: { name: etcd-discovery }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: etcd }
  ports:
    - { name: peer, port: 2380 }
    - { name: etcd-client, port: 2379 }
---
apiVersion: v1
kind: Service
metadata: { name: etcd-client }
spec:
  selector: { app: etcd }
  ports:
    - { name: etcd-client, port: 2379, targetPort: client }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: etcd }
spec:
  serviceName: etcd-discovery
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: etcd }
  template:
    metadata:
      labels: { app: etcd, hypershift.openshift.io/hosted-control-plane: demo }
    spec:
      serviceAccountName: etcd
      terminationGracePeriodSeconds: 1
      initContainers:
        # As HyperShift's does, it asks each second and accepts any address, even its predecessor's.
        - name: ensure-dns
          image: example.invalid/tools:test
          command:
            - sh
            - -c
            - |
              until nslookup -type=a $HOSTNAME.etcd-discovery.{namespace}.svc.cluster.local | grep ^Name:
              do sleep 1; done
      containers:
        - name: etcd
          image: example.invalid/tools:test
          workingDir: /plane
          command:
            - sh
            - -c
            - |
              url() { echo https://$1.etcd-discovery.{namespace}.svc:2380; }
              exec etcd --name=$HOSTNAME --logger=zap --unsafe-no-fsync \
                --initial-cluster=etcd-0=`url etcd-0`,etcd-1=`url etcd-1`,etcd-2=`url etcd-2` \
                --initial-advertise-peer-urls=`url $HOSTNAME` --listen-peer-urls=https://0.0.0.0:2380 \
                --listen-client-urls=http://0.0.0.0:2379 --advertise-client-urls=http://etcd-client:2379 \
                --peer-cert-file=peer.crt --peer-key-file=peer.key \
                --peer-trusted-ca-file=ca.crt --peer-client-cert-auth
          ports:
            - { name: client, containerPort: 2379 }
            - { name: peer, containerPort: 2380 }
          readinessProbe:
            httpGet: { path: /health, port: client }
            periodSeconds: 1
          volumeMounts: [{ name: plane, mountPath: /plane }]
      volumes: [{ name: plane, hostPath: { path: "{volume}" } }]

# Written by scripts/render-base from deploy/helm/slicedns. Patch it in an overlay.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "slicedns"
  namespace: "slicedns"
  labels:
    app.kubernetes.io/instance: slicedns
    app.kubernetes.io/name: slicedns
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: slicedns
      app.kubernetes.io/name: slicedns
  policyTypes: [Ingress]
  # Ports by number, because OVN-Kubernetes reads a named port as every port.
  ingress:
    - ports:
        - { port: 1053, protocol: UDP }
        - { port: 1053, protocol: TCP }
      from:
        - namespaceSelector:
            matchExpressions:
            - key: kubernetes.io/metadata.name
              operator: In
              values:
              - kube-system
              - openshift-dns
    - ports:
        - { port: 9153, protocol: TCP }
      from:
        - namespaceSelector:
            matchExpressions:
            - key: kubernetes.io/metadata.name
              operator: In
              values:
              - monitoring
              - openshift-monitoring
              - openshift-user-workload-monitoring
              - kube-system
              - prometheus
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "slicedns-selectorless"
  namespace: "slicedns"
  labels:
    app.kubernetes.io/instance: slicedns
    app.kubernetes.io/name: slicedns-selectorless
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: slicedns
      app.kubernetes.io/name: slicedns-selectorless
  policyTypes: [Ingress]
  # Ports by number, because OVN-Kubernetes reads a named port as every port.
  ingress:
    - ports:
        - { port: 9154, protocol: TCP }
      from:
        - namespaceSelector:
            matchExpressions:
            - key: kubernetes.io/metadata.name
              operator: In
              values:
              - monitoring
              - openshift-monitoring
              - openshift-user-workload-monitoring
              - kube-system
              - prometheus
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "slicedns"
  namespace: "slicedns"
  labels:
    app.kubernetes.io/instance: slicedns
    app.kubernetes.io/name: slicedns
spec:
  maxUnavailable: 1
  # A broken replica must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/instance: slicedns
      app.kubernetes.io/name: slicedns
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "slicedns-selectorless"
  namespace: "slicedns"
  labels:
    app.kubernetes.io/instance: slicedns
    app.kubernetes.io/name: slicedns-selectorless
spec:
  maxUnavailable: 1
  # A broken replica must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/instance: slicedns
      app.kubernetes.io/name: slicedns-selectorless
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "slicedns"
  namespace: "slicedns"
  labels:
    app.kubernetes.io/instance: slicedns
    app.kubernetes.io/name: slicedns
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "slicedns-selectorless"
  namespace: "slicedns"
  labels:
    app.kubernetes.io/instance: slicedns
    app.kubernetes.io/name: slicedns-selectorless
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "slicedns"
  labels:
    app.kubernetes.io/instance: slicedns
    app.kubernetes.io/name: slicedns
rules:
  - apiGroups: [""]
    resources: [services, pods]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "slicedns"
  labels:
    app.kubernetes.io/instance: slicedns
    app.kubernetes.io/name: slicedns
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "slicedns"
subjects:
  - kind: ServiceAccount
    name: "slicedns"
    namespace: "slicedns"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "slicedns-selectorless"
  namespace: "slicedns"
  labels:
    app.kubernetes.io/instance: slicedns
    app.kubernetes.io/name: slicedns-selectorless
rules:
  # RBAC can't limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [slicedns-selectorless]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [services, pods]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch, create, update, delete]
  # OpenShift asks for this before it admits a slice with an address of the pod network.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices/restricted]
    verbs: [create]
  # What the controller leaves behind when the Service loses its selector.
  - apiGroups: [""]
    resources: [endpoints]
    resourceNames: ["slicedns"]
    verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "slicedns-selectorless"
  namespace: "slicedns"
  labels:
    app.kubernetes.io/instance: slicedns
    app.kubernetes.io/name: slicedns-selectorless
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "slicedns-selectorless"
subjects:
  - kind: ServiceAccount
    name: "slicedns-selectorless"
    namespace: "slicedns"
---
apiVersion: v1
kind: Service
metadata:
  name: "slicedns"
  namespace: "slicedns"
  labels:
    app.kubernetes.io/instance: slicedns
    app.kubernetes.io/name: slicedns
spec:
  # No selector: the Deployment slicedns-selectorless writes the endpoints.
  ports:
    - { name: dns, port: 53, targetPort: dns, protocol: UDP }
    - { name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "slicedns"
  namespace: "slicedns"
  labels:
    app.kubernetes.io/instance: slicedns
    app.kubernetes.io/name: slicedns
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/instance: slicedns
      app.kubernetes.io/name: slicedns
  # Time for traffic to find a new replica before the next old one goes.
  minReadySeconds: 5
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      annotations:
        slicedns/service: selectorless
      labels:
        app.kubernetes.io/instance: slicedns
        app.kubernetes.io/name: slicedns
    spec:
      serviceAccountName: "slicedns"
      # The node's resolvers, since the cluster's DNS depends on these Pods.
      dnsPolicy: Default
      # The Service's SLICEDNS_* variables would share a prefix with our settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: "system-cluster-critical"
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/instance: slicedns
              app.kubernetes.io/name: slicedns
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/instance: slicedns
              app.kubernetes.io/name: slicedns
      # The lameduck time, 3 s for TCP queries in flight, and 7 s to spare.
      terminationGracePeriodSeconds: 15
      containers:
        - name: slicedns
          image: "example.invalid/slicedns:0.3.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          args:
            - serve
            - "--listen=[::]:1053"
            - "--admin-listen=[::]:9153"
            - "--zone=cluster.local"
            - "--service=etcd-discovery"
            - "--service=etcd-discovery-*"
            - "--service=etcd-client"
            - "--service=etcd-client-*"
            # Without this, a member with no slice of its own waits for the EndpointSlice
            # controller, and a dead Pod's own slice keeps winning.
            - "--pod-selector=statefulset.kubernetes.io/pod-name"
            - "--workers=2"
            - "--lameduck=5s"
          ports:
            - { name: dns, containerPort: 1053, protocol: UDP }
            - { name: dns-tcp, containerPort: 1053, protocol: TCP }
            - { name: admin, containerPort: 9153, protocol: TCP }
          # Not /readyz: a restart doesn't help a replica that is waiting for the API server.
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "slicedns-selectorless"
  namespace: "slicedns"
  labels:
    app.kubernetes.io/instance: slicedns
    app.kubernetes.io/name: slicedns-selectorless
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/instance: slicedns
      app.kubernetes.io/name: slicedns-selectorless
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: slicedns
        app.kubernetes.io/name: slicedns-selectorless
    spec:
      serviceAccountName: "slicedns-selectorless"
      # The node's resolvers, since the cluster's DNS depends on these Pods.
      dnsPolicy: Default
      # The Service's SLICEDNS_* variables would share a prefix with our settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: "system-cluster-critical"
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/instance: slicedns
              app.kubernetes.io/name: slicedns-selectorless
      containers:
        - name: selectorless
          image: "example.invalid/slicedns:0.3.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          args:
            - backfill
            - "--admin-listen=[::]:9154"
            - "--lease-namespace=$(POD_NAMESPACE)"
            - "--lease-name=slicedns-selectorless"
            - "--selectorless"
            - "--namespace=$(POD_NAMESPACE)"
            - "--service=slicedns"
            - "--pod-selector=app.kubernetes.io/name=slicedns,app.kubernetes.io/instance=slicedns"
          # Not written out, so that a kustomize overlay can change the namespace.
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
          ports:
            - { name: admin, containerPort: 9154, protocol: TCP }
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: slicedns
  labels:
    app.kubernetes.io/name: "slicedns"
    app.kubernetes.io/instance: "slicedns"
spec:
  # The level of CoreDNS in kube-system. Without this, slicedns would queue in workload-low,
  # with the ServiceAccounts of every other namespace.
  priorityLevelConfiguration:
    name: workload-high
  # The lowest match wins, and the built-in schema for all ServiceAccounts has 9000.
  matchingPrecedence: 1000
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: "slicedns"
            namespace: "slicedns"
      resourceRules:
        - apiGroups: ["", discovery.k8s.io]
          resources: [services, pods, endpointslices]
          verbs: [list, watch]
          clusterScope: true
          namespaces: ["*"]
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: "slicedns-selectorless"
            namespace: "slicedns"
      resourceRules:
        - apiGroups: ["", discovery.k8s.io, coordination.k8s.io]
          resources: [services, pods, nodes, endpoints, endpointslices, leases]
          verbs: [get, list, watch, create, update, patch, delete]
          clusterScope: true
          namespaces: ["*"]

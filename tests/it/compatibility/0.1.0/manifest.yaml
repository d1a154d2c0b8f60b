---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "slicedns"
  namespace: "dns"
  labels:
    app.kubernetes.io/name: slicedns
    app.kubernetes.io/instance: "slicedns"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: slicedns
      app.kubernetes.io/instance: "slicedns"
  policyTypes: [Ingress]
  ingress:
    - ports:
        - { port: dns, protocol: UDP }
        - { port: dns-tcp, protocol: TCP }
      from:
        - ipBlock:
            cidr: 10.0.0.0/16
    - ports:
        - { port: admin, protocol: TCP }
      from:
        - ipBlock:
            cidr: 10.1.0.0/16
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "slicedns"
  namespace: "dns"
  labels:
    app.kubernetes.io/name: slicedns
    app.kubernetes.io/instance: "slicedns"
spec:
  maxUnavailable: 1
  # A broken replica must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: slicedns
      app.kubernetes.io/instance: "slicedns"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "slicedns"
  namespace: "dns"
  labels:
    app.kubernetes.io/name: slicedns
    app.kubernetes.io/instance: "slicedns"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slicedns:dns:slicedns
  labels:
    app.kubernetes.io/name: slicedns
    app.kubernetes.io/instance: "slicedns"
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
  name: slicedns:dns:slicedns
  labels:
    app.kubernetes.io/name: slicedns
    app.kubernetes.io/instance: "slicedns"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slicedns:dns:slicedns
subjects:
  - kind: ServiceAccount
    name: "slicedns"
    namespace: "dns"
---
apiVersion: v1
kind: Service
metadata:
  name: "slicedns"
  namespace: "dns"
  labels:
    app.kubernetes.io/name: slicedns
    app.kubernetes.io/instance: "slicedns"
spec:
  clusterIP: "172.30.0.53"
  selector:
    app.kubernetes.io/name: slicedns
    app.kubernetes.io/instance: "slicedns"
  ports:
    - { name: dns, port: 53, targetPort: dns, protocol: UDP }
    - { name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "slicedns"
  namespace: "dns"
  labels:
    app.kubernetes.io/name: slicedns
    app.kubernetes.io/instance: "slicedns"
spec:
  replicas: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: slicedns
      app.kubernetes.io/instance: "slicedns"
  # Time for traffic to find a new replica before the next old one goes.
  minReadySeconds: 5
  strategy:
    type: RollingUpdate
    rollingUpdate:
      # A new replica needs the old one's ports.
      maxUnavailable: 1
      maxSurge: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: slicedns
        app.kubernetes.io/instance: "slicedns"
    spec:
      serviceAccountName: "slicedns"
      priorityClassName: "high"
      hostNetwork: true
      # The node's resolver, since cluster DNS depends on slicedns.
      dnsPolicy: Default
      # The Service's SLICEDNS_* variables would share a prefix with our settings.
      enableServiceLinks: false
      # The lameduck time, 3 s for TCP queries in flight, and 7 s to spare.
      terminationGracePeriodSeconds: 30
      # No runAsUser: OpenShift assigns one, and elsewhere the image's applies.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      imagePullSecrets:
        - name: "pull"
      nodeSelector:
        role: infra
      tolerations:
        - key: infra
          operator: Exists
      affinity:
        podAntiAffinity: {}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: slicedns
              app.kubernetes.io/instance: "slicedns"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: slicedns
              app.kubernetes.io/instance: "slicedns"
      containers:
        - name: slicedns
          image: "example.invalid/dns:pinned"
          imagePullPolicy: Always
          args:
            - serve
            - "--listen=[::]:9053"
            - "--admin-listen=[::]:9253"
            - "--zone=fleet.example"
            - "--service=db"
            - "--service=cache-*"
            # Without this, a member with no slice of its own waits for the EndpointSlice
            # controller, and a dead Pod's own slice keeps winning.
            - "--pod-selector=app=db"
            - "--workers=4"
            - "--lameduck=20s"
            - "--log-format=json"
          ports:
            - { name: dns, containerPort: 9053, protocol: UDP }
            - { name: dns-tcp, containerPort: 9053, protocol: TCP }
            - { name: admin, containerPort: 9253, protocol: TCP }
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
              cpu: 200m
              memory: 128Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: "slicedns"
  namespace: "dns"
  labels:
    app.kubernetes.io/name: slicedns
    app.kubernetes.io/instance: "slicedns"
    team: dns
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: slicedns
      app.kubernetes.io/instance: "slicedns"
  podMetricsEndpoints:
    - { port: admin, path: /metrics }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: "slicedns"
  namespace: "dns"
  labels:
    app.kubernetes.io/name: slicedns
    app.kubernetes.io/instance: "slicedns"
    team: dns
spec:
  groups:
    - name: slicedns
      rules:
        - alert: SlicednsWatchStale
          expr: max by (namespace, pod) (slicedns_watch_staleness_seconds{namespace="dns", pod=~"slicedns-[^-]+-[^-]+"}) > 60
          for: 2m
          labels: { severity: warning }
          annotations:
            summary: A replica can't follow the API server, so its answers may be old.
            runbook_url: "runbook.md#a-watch-is-stale"
        - alert: SlicednsControllerBehind
          expr: max by (namespace) (slicedns_controller_lag_seconds{namespace="dns", pod=~"slicedns-[^-]+-[^-]+"}) > 300
          for: 1m
          labels: { severity: warning }
          annotations:
            summary: The EndpointSlice controller is over 5 minutes late, so etcd depends on slicedns.
            runbook_url: "runbook.md#the-controller-is-behind"
        # REFUSED is no error: it hands a name back to CoreDNS.
        - alert: SlicednsErrorAnswers
          expr: |
            sum by (namespace, pod) (rate(slicedns_queries_total{namespace="dns", pod=~"slicedns-[^-]+-[^-]+", rcode=~"SERVFAIL|FORMERR|NOTIMP|BADVERS"}[5m]))
              / sum by (namespace, pod) (rate(slicedns_queries_total{namespace="dns", pod=~"slicedns-[^-]+-[^-]+"}[5m])) > 0.01
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: Over 1% of a replica's answers are errors.
            runbook_url: "runbook.md#queries-get-errors"
        - alert: SlicednsDroppingQueries
          expr: sum by (namespace, pod) (rate(slicedns_dropped_total{namespace="dns", pod=~"slicedns-[^-]+-[^-]+", reason!="not_a_query"}[2m])) > 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A replica keeps dropping queries or replies.
            runbook_url: "runbook.md#queries-are-dropped"
        # The disruption budget lets one be away.
        - alert: SlicednsTooFewReplicas
          expr: (sum(slicedns_serving{namespace="dns", pod=~"slicedns-[^-]+-[^-]+"}) or vector(0)) < 4
          for: 5m
          labels: { severity: critical, namespace: "dns" }
          annotations:
            summary: Too few replicas are answering.
            runbook_url: "runbook.md#too-few-replicas-answer"

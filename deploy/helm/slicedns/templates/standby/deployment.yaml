{{- include "slicedns.restoreStrings" . -}}
{{- $standby := include "slicedns.standby.values" . | fromJson }}
{{- if $standby.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "slicedns.standby.metadata" . | nindent 2 }}
spec:
  replicas: {{ int $standby.replicas }}
  selector:
    matchLabels:
      {{- include "slicedns.standby.labels" . | nindent 6 }}
  # Time for traffic to find a new replica before the next old one goes.
  minReadySeconds: 5
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      {{- $labels := include "slicedns.standby.labels" . | fromYaml }}
      {{- /* A new Corefile replaces the Pods. A reload would answer SERVFAIL until it had synced again. */}}
      {{- $annotations := dict "checksum/corefile" (include "slicedns.standby.corefile" . | sha256sum) }}
      {{- include "slicedns.podMetadata" (dict "root" . "labels" $labels "annotations" $annotations) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "slicedns.standby.name" . }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      # Puts the node's resolvers in /etc/resolv.conf. The cluster's DNS would send queries back here.
      dnsPolicy: Default
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.lameduck 10 }}
      securityContext:
        runAsNonRoot: true
        {{- with $standby.runAsUser }}
        runAsUser: {{ int . }}
        {{- end }}
        seccompProfile:
          type: RuntimeDefault
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with index $standby $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "slicedns.standby.labels" . | nindent 14 }}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "slicedns.standby.labels" . | nindent 14 }}
      containers:
        - name: coredns
          image: {{ required "set standby.image to a CoreDNS image, such as the one that the cluster's DNS runs" $standby.image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [-conf, /etc/coredns/Corefile]
          ports:
            - { name: dns, containerPort: 5353, protocol: UDP }
            - { name: dns-tcp, containerPort: 5353, protocol: TCP }
            - { name: metrics, containerPort: 9153, protocol: TCP }
          # An older CoreDNS opens no port until it has synced.
          startupProbe:
            httpGet: { path: /health, port: 8080 }
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /health, port: 8080 }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet: { path: /ready, port: 8181 }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          {{- with $standby.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          volumeMounts:
            - { name: corefile, mountPath: /etc/coredns, readOnly: true }
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # The CoreDNS project's image sets this on its binary, which can't start without it.
              add: [NET_BIND_SERVICE]
      volumes:
        - name: corefile
          configMap:
            name: {{ include "slicedns.standby.name" . }}
{{- end }}

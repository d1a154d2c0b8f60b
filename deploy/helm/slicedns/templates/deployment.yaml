{{- include "slicedns.restoreStrings" . -}}
{{- $standby := include "slicedns.standby.values" . | fromJson }}
{{- $kept := lookup "v1" "Service" .Release.Namespace (include "slicedns.standby.name" .) }}
{{- if and (not $standby.enabled) (dig "metadata" "annotations" "helm.sh/resource-policy" "" $kept) }}
{{- fail "a standby is running, and while OpenShift's DNS is wired every Service name depends on it: take the wiring out, upgrade with standby.enabled=true and standby.keep=false, and then turn it off" }}
{{- end }}
{{- $host := .Values.hostNetwork }}
{{- $ports := include "slicedns.ports" . | fromJson }}
{{- $annotations := dict }}
{{- if include "slicedns.selectorless.enabled" . }}
{{- /*
Going back to a Service with a selector drops this, and so replaces the Pods. That collects the
slices that they own, which nothing would keep current any more.
*/}}
{{- $_ := set $annotations "slicedns/service" "selectorless" }}
{{- end }}
{{- $labels := include "slicedns.labels" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "slicedns.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels:
      {{- include "slicedns.labels" . | nindent 6 }}
  # Time for traffic to find a new replica before the next old one goes.
  minReadySeconds: 5
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- if $host.enabled }}
      # A new replica needs the old one's ports.
      maxUnavailable: 1
      maxSurge: 0
      {{- else }}
      maxUnavailable: 0
      maxSurge: 1
      {{- end }}
  template:
    metadata:
      {{- include "slicedns.podMetadata" (dict "root" . "labels" $labels "annotations" $annotations) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "slicedns.fullname" . | quote }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if $host.enabled }}
      hostNetwork: true
      {{- end }}
      # The node's resolver, since cluster DNS depends on slicedns.
      dnsPolicy: Default
      # The Service's SLICEDNS_* variables would share a prefix with our settings.
      enableServiceLinks: false
      # The lameduck time, 3 s for TCP queries in flight, and 7 s to spare.
      terminationGracePeriodSeconds: {{ add .Values.lameduck 3 7 }}
      # No runAsUser: OpenShift assigns one, and elsewhere the image's applies.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $key }}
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
              {{- include "slicedns.labels" . | nindent 14 }}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "slicedns.labels" . | nindent 14 }}
      containers:
        - name: slicedns
          {{- include "slicedns.containerSettings" . | nindent 10 }}
          args:
            - serve
            - "--listen=[::]:{{ $ports.dns }}"
            - "--admin-listen=[::]:{{ $ports.admin }}"
            - "--zone={{ .Values.zone }}"
            {{- range .Values.services }}
            - "--service={{ . }}"
            {{- end }}
            {{- with .Values.podSelector }}
            # Without this, a member with no slice of its own waits for the EndpointSlice
            # controller, and a dead Pod's own slice keeps winning.
            - {{ printf "--pod-selector=%s" . | quote }}
            {{- end }}
            {{- if $standby.enabled }}
            - "--fallback={{ $standby.clusterIP }}"
            {{- end }}
            {{- range .Values.fallback }}
            - "--fallback={{ . }}"
            {{- end }}
            {{- with .Values.canary }}
            - "--canary={{ . }}"
            {{- end }}
            {{- with include "slicedns.canaryName" . }}
            - "--canary-name={{ . }}"
            {{- end }}
            - "--workers={{ int .Values.workers }}"
            - "--lameduck={{ int .Values.lameduck }}s"
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - { name: dns, containerPort: {{ $ports.dns }}, protocol: UDP }
            - { name: dns-tcp, containerPort: {{ $ports.dns }}, protocol: TCP }
            - { name: admin, containerPort: {{ $ports.admin }}, protocol: TCP }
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
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}

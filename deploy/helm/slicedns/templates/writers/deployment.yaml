{{- include "slicedns.restoreStrings" . -}}
{{- range include "slicedns.writers" . | fromJsonArray }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "slicedns.writer.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .replicas }}
  selector:
    matchLabels:
      {{- toYaml .labels | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      {{- include "slicedns.podMetadata" (dict "root" $ "labels" .labels) | nindent 6 }}
    spec:
      serviceAccountName: {{ .name }}
      # The node's resolver, since cluster DNS may depend on slicedns.
      dnsPolicy: Default
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      {{- with $.Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" }}
      {{- with index $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- /* An anti-affinity that is meant to spread slicedns could leave these Pods no node. */}}
      {{- with ($.Values.affinity | default dict).nodeAffinity }}
      affinity:
        nodeAffinity:
          {{- toYaml . | nindent 10 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- toYaml .labels | nindent 14 }}
      containers:
        - name: {{ .component }}
          {{- include "slicedns.containerSettings" $ | nindent 10 }}
          args:
            - backfill
            - "--admin-listen=[::]:9154"
            - "--lease-namespace=$(POD_NAMESPACE)"
            - "--lease-name={{ .name }}"
            {{- range .args }}
            - {{ quote . }}
            {{- end }}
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
          {{- with .resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
{{- end }}

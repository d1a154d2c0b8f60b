{{- define "slicedns.server.part" -}}
{{- $host := .Values.hostNetwork }}
{{- if and $host.enabled (eq (int $host.dnsPort) (int $host.adminPort)) }}
{{- fail "hostNetwork.dnsPort and hostNetwork.adminPort must differ" }}
{{- end }}
{{- /*
Going back to a Service with a selector drops this, and so replaces the Pods. That collects the
slices that they own, which nothing would keep current any more.
*/}}
{{- $annotations := dict }}
{{- if .Values.service.selectorless }}
{{- $annotations = dict "slicedns/service" "selectorless" }}
{{- end }}
{{- toJson (dict
  "component" "slicedns"
  "program" "server"
  "replicas" .Values.replicas
  "resources" .Values.resources
  "placement" (pick .Values "nodeSelector" "tolerations" "affinity")
  "podAnnotations" $annotations
  "hostNetwork" $host.enabled
  "dnsPort" (ternary $host.dnsPort 1053 $host.enabled)
  "dnsFrom" .Values.networkPolicy.dnsFrom
  "adminPort" (ternary $host.adminPort 9153 $host.enabled)
) }}
{{- end }}

{{- define "slicedns.server.pod" -}}
{{- $part := .part }}
{{- with .root }}
# The lameduck time, 3 s for TCP queries in flight, and 7 s to spare.
terminationGracePeriodSeconds: {{ add .Values.lameduck 3 7 }}
containers:
  - name: slicedns
    {{- include "slicedns.containerSettings" . | nindent 4 }}
    args:
      - serve
      - "--listen=[::]:{{ int $part.dnsPort }}"
      - "--admin-listen=[::]:{{ int $part.adminPort }}"
      {{- include "slicedns.scopeArgs" . | nindent 6 }}
      {{- if .Values.standby.enabled }}
      - "--fallback={{ .Values.standby.clusterIP }}"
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
      - { name: dns, containerPort: {{ int $part.dnsPort }}, protocol: UDP }
      - { name: dns-tcp, containerPort: {{ int $part.dnsPort }}, protocol: TCP }
      - { name: admin, containerPort: {{ int $part.adminPort }}, protocol: TCP }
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
    {{- with $part.resources }}
    resources:
      {{- toYaml . | nindent 6 }}
    {{- end }}
{{- end }}
{{- end }}

{{- include "slicedns.prepareValues" . -}}
{{- if .Values.networkPolicy.enabled }}
{{- range $part := include "slicedns.parts" . | fromJsonArray }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "slicedns.part.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- toYaml .labels | nindent 6 }}
  policyTypes: [Ingress]
  # Ports by number, because OVN-Kubernetes reads a named port as every port.
  {{- /* A rule with an empty `from` would admit everyone, so it is left out. */}}
  ingress:
    {{- with .dnsFrom }}
    - ports:
        - { port: {{ int $part.dnsPort }}, protocol: UDP }
        - { port: {{ int $part.dnsPort }}, protocol: TCP }
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with $.Values.networkPolicy.adminFrom }}
    - ports:
        - { port: {{ int $part.adminPort }}, protocol: TCP }
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}

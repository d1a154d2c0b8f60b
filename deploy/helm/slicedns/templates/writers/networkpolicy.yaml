{{- include "slicedns.restoreStrings" . -}}
{{- if .Values.networkPolicy.enabled }}
{{- range include "slicedns.writers" . | fromJsonArray }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "slicedns.writer.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- toYaml .labels | nindent 6 }}
  policyTypes: [Ingress]
  {{- with $.Values.networkPolicy.adminFrom }}
  # The port by number, because OVN-Kubernetes reads a named port as every port.
  ingress:
    - ports:
        - { port: 9154, protocol: TCP }
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
{{- end }}

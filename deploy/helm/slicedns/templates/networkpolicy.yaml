{{- include "slicedns.restoreStrings" . -}}
{{- if .Values.networkPolicy.enabled }}
{{- $ports := include "slicedns.ports" . | fromJson -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "slicedns.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "slicedns.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  # Ports by number, because OVN-Kubernetes reads a named port as every port.
  {{- /* A rule with an empty `from` would admit everyone, so it is left out. */}}
  ingress:
    {{- with .Values.networkPolicy.dnsFrom }}
    - ports:
        - { port: {{ $ports.dns }}, protocol: UDP }
        - { port: {{ $ports.dns }}, protocol: TCP }
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with .Values.networkPolicy.adminFrom }}
    - ports:
        - { port: {{ $ports.admin }}, protocol: TCP }
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}

{{- include "slicedns.restoreStrings" . -}}
{{- $standby := include "slicedns.standby.values" . | fromJson }}
{{- if and $standby.enabled .Values.networkPolicy.enabled -}}
{{- if and .Values.hostNetwork.enabled (not $standby.relayFrom) }}
{{- fail "on the host network slicedns relays from the nodes' addresses: give a NetworkPolicy peer for those in standby.relayFrom" }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "slicedns.standby.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "slicedns.standby.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  # Ports by number, because OVN-Kubernetes reads a named port as every port.
  ingress:
    - ports:
        - { port: 5353, protocol: UDP }
        - { port: 5353, protocol: TCP }
      from:
        - podSelector:
            matchLabels:
              {{- include "slicedns.labels" . | nindent 14 }}
        {{- range $peers := list .Values.networkPolicy.dnsFrom $standby.relayFrom }}
        {{- with $peers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- end }}
    {{- with .Values.networkPolicy.adminFrom }}
    - ports:
        - { port: 9153, protocol: TCP }
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}

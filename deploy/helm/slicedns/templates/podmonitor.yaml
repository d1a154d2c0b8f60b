{{- include "slicedns.prepareValues" . -}}
{{- range include "slicedns.parts" . | fromJsonArray }}
{{- if and $.Values.podMonitor.enabled (ne .program "standby") }}
---
apiVersion: {{ $.Values.podMonitor.apiGroup }}/v1
kind: PodMonitor
metadata:
  {{- include "slicedns.part.metadata" . | nindent 2 }}
    {{- with $.Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- toYaml .labels | nindent 6 }}
  podMetricsEndpoints:
    - { port: admin, path: /metrics }
{{- end }}
{{- end }}

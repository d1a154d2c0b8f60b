{{- include "slicedns.restoreStrings" . -}}
{{- if .Values.podMonitor.enabled }}
{{- range include "slicedns.writers" . | fromJsonArray }}
---
apiVersion: {{ include "slicedns.podMonitorApi" $ }}
kind: PodMonitor
metadata:
  {{- include "slicedns.writer.metadata" . | nindent 2 }}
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

{{- include "slicedns.restoreStrings" . -}}
{{- if .Values.podMonitor.enabled -}}
apiVersion: {{ include "slicedns.podMonitorApi" $ }}
kind: PodMonitor
metadata:
  {{- include "slicedns.metadata" . | nindent 2 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "slicedns.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - { port: admin, path: /metrics }
{{- end }}

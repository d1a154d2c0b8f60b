{{- include "slicedns.prepareValues" . -}}
{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "slicedns.metadata" . | nindent 2 }}
    {{- with .Values.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  slicedns.json: |
    {{- .Files.Get "dashboard.json" | trim | nindent 4 }}
{{- end }}

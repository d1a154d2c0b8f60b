{{- $standby := include "standby.values" . | fromJson }}
{{- if $standby.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "standby.metadata" . | nindent 2 }}
data:
  Corefile: |
    {{- include "standby.corefile" . | nindent 4 }}
{{- end }}

{{- include "slicedns.restoreStrings" . -}}
{{- $standby := include "slicedns.standby.values" . | fromJson }}
{{- if $standby.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "slicedns.standby.metadata" . | nindent 2 }}
data:
  Corefile: |
    {{- include "slicedns.standby.corefile" . | nindent 4 }}
{{- end }}

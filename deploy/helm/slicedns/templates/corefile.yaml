{{- include "slicedns.prepareValues" . -}}
{{- range include "slicedns.parts" . | fromJsonArray }}
{{- if eq .component "standby" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "slicedns.part.metadata" . | nindent 2 }}
data:
  Corefile: |
    {{- include "slicedns.standby.corefile" $ | nindent 4 }}
{{- end }}
{{- end }}

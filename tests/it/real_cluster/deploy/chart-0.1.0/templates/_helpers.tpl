{{/* The name and labels of an object in the release's namespace. */}}
{{- define "slicedns.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "slicedns.labels" . | nindent 2 }}
{{- end }}

{{/* Also the selector, which can't change once it is installed. */}}
{{- define "slicedns.labels" -}}
app.kubernetes.io/name: slicedns
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* No namespace or release has a colon in its name, so no two releases share this. */}}
{{- define "slicedns.clusterName" -}}
{{- if and (eq .Release.Namespace "slicedns") (eq .Release.Name "slicedns") -}}
slicedns
{{- else -}}
slicedns:{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end -}}
{{- end }}

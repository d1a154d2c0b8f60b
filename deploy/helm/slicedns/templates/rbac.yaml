{{- include "slicedns.restoreStrings" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "slicedns.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "slicedns.clusterName" . }}
  labels:
    {{- include "slicedns.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services{{ if .Values.podSelector }}, pods{{ end }}]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "slicedns.clusterName" . }}
  labels:
    {{- include "slicedns.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "slicedns.clusterName" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "slicedns.fullname" . | quote }}
    namespace: {{ .Release.Namespace | quote }}

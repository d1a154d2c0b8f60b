{{- include "slicedns.restoreStrings" . -}}
{{- $standby := include "slicedns.standby.values" . | fromJson }}
{{- if $standby.enabled -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "slicedns.standby.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "slicedns.clusterName" . }}:standby
  {{- include "slicedns.standby.marks" (dict "root" .) | nindent 2 }}
# With `pods insecure`, CoreDNS reads no Pods.
rules:
  - apiGroups: [""]
    resources: [services, namespaces]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "slicedns.clusterName" . }}:standby
  {{- include "slicedns.standby.marks" (dict "root" .) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "slicedns.clusterName" . }}:standby
subjects:
  - kind: ServiceAccount
    name: {{ include "slicedns.standby.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- include "slicedns.restoreStrings" . -}}
{{- range include "slicedns.writers" . | fromJsonArray }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "slicedns.writer.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "slicedns.writer.metadata" . | nindent 2 }}
rules:
  # RBAC can't limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .name }}]
    verbs: [get, patch]
  {{- if eq .component "selectorless" }}
  {{- include "slicedns.writer.sliceRules" . | nindent 2 }}
  # What the controller leaves behind when the Service loses its selector.
  - apiGroups: [""]
    resources: [endpoints]
    resourceNames: [{{ include "slicedns.fullname" $ | quote }}]
    verbs: [get, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "slicedns.writer.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .name }}
    namespace: {{ .namespace | quote }}
{{- if eq .component "backfill" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "slicedns.clusterName" $ }}:backfill
  labels:
    {{- toYaml .labels | nindent 4 }}
rules:
  {{- include "slicedns.writer.sliceRules" . | nindent 2 }}
  # A Pod on a deleted Node can still be marked ready, and must not be added.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "slicedns.clusterName" $ }}:backfill
  labels:
    {{- toYaml .labels | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "slicedns.clusterName" $ }}:backfill
subjects:
  - kind: ServiceAccount
    name: {{ .name }}
    namespace: {{ .namespace | quote }}
{{- end }}
{{- end }}

{{- include "slicedns.prepareValues" . -}}
{{- range include "slicedns.parts" . | fromJsonArray }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "slicedns.part.metadata" . | nindent 2 }}
{{- if ne .component "selectorless" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote .clusterName }}
  {{- include "slicedns.part.marks" . | nindent 2 }}
rules:
  {{- if eq .component "backfill" }}
  {{- include "slicedns.writer.sliceRules" . | nindent 2 }}
  # A Pod on a deleted Node can still be marked ready, and must not be added.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  {{- else }}
  - apiGroups: [""]
    {{- if eq .component "standby" }}
    # With `pods insecure`, CoreDNS reads no Pods.
    resources: [services, namespaces]
    {{- else }}
    resources: [services{{ if $.Values.podSelector }}, pods{{ end }}]
    {{- end }}
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote .clusterName }}
  {{- include "slicedns.part.marks" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote .clusterName }}
subjects:
  - kind: ServiceAccount
    name: {{ quote .name }}
    namespace: {{ quote .namespace }}
{{- end }}
{{- if eq .program "writer" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "slicedns.part.metadata" . | nindent 2 }}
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
  {{- include "slicedns.part.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ quote .name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote .name }}
    namespace: {{ quote .namespace }}
{{- end }}
{{- end }}

{{- include "slicedns.restoreStrings" . -}}
{{- /*
Runs after the uninstall, when the replicas can no longer write their slices again. The release's
accounts are gone by then, so the hook brings its own.
*/}}
{{- define "slicedns.withdraw.labels" -}}
app.kubernetes.io/name: {{ include "slicedns.name" . }}-withdraw
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "slicedns.withdraw.hookMetadata" -}}
labels:
  {{- include "slicedns.withdraw.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- $backfill := include "slicedns.backfill.values" . | fromJson }}
{{- $name := printf "%s-withdraw" (include "slicedns.fullname" .) }}
{{- $clusterName := printf "%s:withdraw" (include "slicedns.clusterName" .) }}
{{- if $backfill.enabled -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "slicedns.withdraw.hookMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  {{- include "slicedns.withdraw.hookMetadata" . | nindent 2 }}
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  {{- include "slicedns.withdraw.hookMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $clusterName }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "slicedns.withdraw.hookMetadata" . | nindent 2 }}
    # After its account and role.
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 3
  template:
    metadata:
      {{- include "slicedns.podMetadata" (dict "root" . "labels" (include "slicedns.withdraw.labels" . | fromYaml)) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "slicedns.writer.podSettings" . | nindent 6 }}
      containers:
        - name: withdraw
          {{- include "slicedns.containerSettings" . | nindent 10 }}
          args: [backfill, --withdraw, "--rate={{ int $backfill.rate }}"]
          {{- with $backfill.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
{{- end }}

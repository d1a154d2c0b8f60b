{{/* The Pods' app.kubernetes.io/name. The other parts add a suffix to it. */}}
{{- define "slicedns.name" -}}
{{ .Values.nameOverride | default "slicedns" }}
{{- end }}

{{/* The objects' name. The other parts add a suffix to it. */}}
{{- define "slicedns.fullname" -}}
{{- if .Values.fullnameOverride }}
{{- .Values.fullnameOverride }}
{{- else if contains (.Values.nameOverride | default "") .Release.Name }}
{{- .Release.Name }}
{{- else }}
{{- printf "%s-%s" .Release.Name .Values.nameOverride }}
{{- end }}
{{- end }}

{{/* The name and labels of an object in the release's namespace. */}}
{{- define "slicedns.metadata" -}}
name: {{ include "slicedns.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "slicedns.labels" . | nindent 2 }}
{{- end }}

{{/* Also the selector, which can't change once it is installed. */}}
{{- define "slicedns.labels" -}}
app.kubernetes.io/name: {{ include "slicedns.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* No namespace or release has a colon in its name, so no two releases share this. */}}
{{- define "slicedns.clusterName" -}}
{{- if and (eq .Release.Namespace "slicedns") (eq (include "slicedns.fullname" .) "slicedns") -}}
slicedns
{{- else -}}
slicedns:{{ .Release.Namespace }}:{{ include "slicedns.fullname" . }}
{{- end -}}
{{- end }}

{{/*
A Pod template's metadata. Takes `root`, and the Pod's own `labels` and `annotations`, which the
values can add to but not change.
*/}}
{{- define "slicedns.podMetadata" -}}
{{- $metadata := dict }}
{{- range $field, $value := dict "labels" "podLabels" "annotations" "podAnnotations" }}
{{- $own := index $ $field | default dict }}
{{- $added := index $.root.Values $value | default dict }}
{{- range $key, $_ := $own }}
{{- if hasKey $added $key }}
{{- fail (printf "the chart sets %s itself: take it out of %s" $key $value) }}
{{- end }}
{{- end }}
{{- with merge (dict) $own $added }}
{{- $_ := set $metadata $field . }}
{{- end }}
{{- end }}
{{- toYaml $metadata }}
{{- end }}

{{/*
A regular expression for the Pods of the Deployment with this name. They are NAME-HASH-RANDOM, with
a hash of up to 10 characters, and what comes before RANDOM is cut to 58.
*/}}
{{- define "slicedns.podPattern" -}}
{{- if le (len .) 46 -}}
{{ . }}-[^-]+-[^-]+
{{- else -}}
{{ printf "%s-" . | trunc 58 }}[^-]+(-[^-]+)?
{{- end }}
{{- end }}

{{/* What every Pod's spec has. Takes `root`, and a `part` for its account and its placement. */}}
{{- define "slicedns.podSettings" -}}
serviceAccountName: {{ quote .part.name }}
# The node's resolvers, since the cluster's DNS depends on these Pods.
dnsPolicy: Default
# The Service's SLICEDNS_* variables would share a prefix with our settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- /* Without one OpenShift assigns a user, and elsewhere the image's applies. */}}
  {{- with .part.runAsUser }}
  runAsUser: {{ int . }}
  {{- end }}
  seccompProfile:
    type: RuntimeDefault
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" }}
{{- with index $.part.placement $key }}
{{ $key }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* The flags that say which names a server answers for, as items of `args`. */}}
{{- define "slicedns.scopeArgs" -}}
- "--zone={{ .Values.zone }}"
{{- range .Values.services }}
- "--service={{ . }}"
{{- end }}
{{- with .Values.podSelector }}
# Without this, a member with no slice of its own waits for the EndpointSlice
# controller, and a dead Pod's own slice keeps winning.
- {{ printf "--pod-selector=%s" . | quote }}
{{- end }}
{{- end }}

{{/* The fields that every container of the slicedns image has. */}}
{{- define "slicedns.containerSettings" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* canaryName, refused here if a replica would ignore it or wouldn't start with it. */}}
{{- define "slicedns.canaryName" -}}
{{- with .Values.canaryName }}
{{- if not $.Values.canary }}
{{- fail "canaryName does nothing without canary: set canary to the cluster DNS's address, or set canaryName to \"\"" }}
{{- end }}
{{- $service := splitList "." . | first }}
{{- $isServed := empty $.Values.services }}
{{- range $.Values.services }}
{{- if or (eq . $service) (and (hasSuffix "*" .) (hasPrefix (trimSuffix "*" .) $service)) }}
{{- $isServed = true }}
{{- end }}
{{- end }}
{{- if not $isServed }}
{{- fail (printf "canaryName's Service %s isn't in services: name one that is, or add it" $service) }}
{{- end }}
{{- . }}
{{- end }}
{{- end }}

{{/*
The cluster DNS's address: `canary`, or else that of its usual Service, or nothing. Whoever may grant
the chart's ClusterRole may list those Services.
*/}}
{{- define "slicedns.clusterDns" -}}
{{- $address := .Values.canary | default "" }}
{{- range $namespace := list "openshift-dns" "kube-system" }}
{{- range (lookup "v1" "Service" $namespace "").items }}
{{- $isDns := or (has .metadata.name (list "dns-default" "kube-dns")) (eq (dig "labels" "k8s-app" "" .metadata) "kube-dns") }}
{{- $hasDnsPort := false }}
{{- range .spec.ports }}
{{- $hasDnsPort = or $hasDnsPort (eq (int .port) 53) }}
{{- end }}
{{- if and $isDns $hasDnsPort (ne (toString .spec.clusterIP) "None") }}
{{- $address = $address | default .spec.clusterIP }}
{{- end }}
{{- end }}
{{- end }}
{{- $address }}
{{- end }}

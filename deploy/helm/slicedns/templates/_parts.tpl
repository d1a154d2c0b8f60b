{{/*
The parts that are on, as a JSON list. Each gets a Deployment, a disruption budget, a NetworkPolicy
and a ServiceAccount. The template `slicedns.PROGRAM.pod` has what is special to its Pods.

  component     program   is
  slicedns      server    the DNS server
  standby       standby   a stock CoreDNS that slicedns relays to
  backfill      writer    `slicedns backfill` for the control planes' Services
  selectorless  writer    `slicedns backfill` for slicedns's own Service

A part with a `dnsPort` answers queries. So it also gets a Service, admits the peers in
`dnsFrom`, and is spread over zones. `annotations` go on each of its objects.
*/}}
{{- define "slicedns.parts" -}}
{{- $parts := list (include "slicedns.server.part" . | fromJson) }}
{{- if .Values.standby.enabled }}
{{- $parts = append $parts (include "slicedns.standby.part" . | fromJson) }}
{{- end }}
{{- if .Values.backfill.enabled }}
{{- $parts = append $parts (include "slicedns.backfill.part" . | fromJson) }}
{{- end }}
{{- if .Values.service.selectorless }}
{{- $parts = append $parts (include "slicedns.selectorless.part" . | fromJson) }}
{{- end }}
{{- range $parts }}
{{- /* The Pods' names differ too, so that no part's selector takes another's Pods. */}}
{{- $suffix := ternary "" (printf "-%s" .component) (eq .component "slicedns") }}
{{- $_ := set . "name" (print (include "slicedns.fullname" $) $suffix) }}
{{- $_ := set . "namespace" $.Release.Namespace }}
{{- $_ := set . "clusterName" (print (include "slicedns.clusterName" $) (replace "-" ":" $suffix)) }}
{{- $_ := set . "labels" (dict
  "app.kubernetes.io/name" (print (include "slicedns.name" $) $suffix)
  "app.kubernetes.io/instance" $.Release.Name
) }}
{{- end }}
{{- toJson $parts }}
{{- end }}

{{/* The metadata of a part's object in the release's namespace. */}}
{{- define "slicedns.part.metadata" -}}
name: {{ quote .name }}
namespace: {{ quote .namespace }}
{{ include "slicedns.part.marks" . }}
{{- end }}

{{/* The labels and annotations of each of a part's objects. */}}
{{- define "slicedns.part.marks" -}}
{{- with .annotations -}}
annotations:
  {{- toYaml . | nindent 2 }}
{{ end -}}
labels:
  {{- toYaml .labels | nindent 2 }}
{{- end }}

{{/* Every template includes this first, since Helm promises no order among them. */}}
{{- define "slicedns.prepareValues" -}}
{{- include "slicedns.requireDefaults" . }}
{{- include "slicedns.restoreStrings" . }}
{{- end }}

{{/*
`helm upgrade --reuse-values` puts the old chart's defaults in place of values.yaml, so newer values
are missing. The schema could require them, but its error couldn't name the fix.
*/}}
{{- define "slicedns.requireDefaults" -}}
{{- range $path := list
  "standby.keep" "standby.replicas" "standby.upstreams"
  "backfill.services" "backfill.podSelector" "backfill.grace" "backfill.rate" "backfill.replicas"
  "service.selectorless" "flowSchema.enabled" "podMonitor.apiGroup"
}}
{{- $keys := splitList "." $path }}
{{- if not (hasKey (index $.Values (first $keys) | default dict) (last $keys)) }}
{{- fail (printf "%s has no value: upgrade with --reset-then-reuse-values in place of --reuse-values, and leave neither it nor %s empty in a values file" $path (first $keys)) }}
{{- end }}
{{- end }}
{{- end }}

{{/*
Helm reads `--set image.tag=20261229` as a number, and `podLabels.scrape=true` as a boolean. This
turns each of those back into text, in place, wherever a value is text.
*/}}
{{- define "slicedns.restoreStrings" -}}
{{- range $path := list
  "image" "nameOverride" "fullnameOverride" "podLabels" "podAnnotations" "services" "podSelector"
  "zone" "extraArgs" "nodeSelector" "tolerations" "affinity" "priorityClassName"
  "standby.image" "standby.servers" "standby.relayFrom"
  "standby.nodeSelector" "standby.tolerations" "standby.affinity"
  "backfill.services" "backfill.podSelector" "backfill.extraArgs"
  "service.annotations" "networkPolicy.dnsFrom" "networkPolicy.adminFrom"
  "podMonitor.labels" "alerts.labels" "alerts.runbookUrl" "dashboard.labels"
}}
{{- $keys := splitList "." $path }}
{{- $parent := $.Values }}
{{- range initial $keys }}
{{- $parent = index $parent . | default dict }}
{{- end }}
{{- if hasKey $parent (last $keys) }}
{{- include "slicedns.restoreString" (dict "parent" $parent "key" (last $keys) "path" $path) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Does that to `key` of the map `parent`, and to all below it. `path` names it in an error. */}}
{{- define "slicedns.restoreString" -}}
{{- $value := index .parent .key }}
{{- if kindIs "map" $value }}
{{- range $key, $_ := $value }}
{{- /* The integers of an affinity term and of a toleration. A map of labels is never a list's item. */}}
{{- if not (and $.isItem (has $key (list "weight" "tolerationSeconds"))) }}
{{- include "slicedns.restoreString" (dict "parent" $value "key" $key "path" (printf "%s.%s" $.path $key)) }}
{{- end }}
{{- end }}
{{- else if kindIs "slice" $value }}
{{- $items := list }}
{{- range $value }}
{{- $box := dict "item" . }}
{{- include "slicedns.restoreString" (dict "parent" $box "key" "item" "path" $.path "isItem" true) }}
{{- $items = append $items $box.item }}
{{- end }}
{{- $_ := set .parent .key $items }}
{{- else if and (kindIs "float64" $value) (ge (float64 $value) 9007199254740992.0) }}
{{- fail (printf "%s is a number too long for Helm to keep every digit: put it in quotes" .path) }}
{{- else if and (kindIs "float64" $value) (contains "." (toJson $value)) }}
{{- fail (printf "%s is a fraction, and YAML reads 1.10 as 1.1: put it in quotes" .path) }}
{{- else if not (or (kindIs "string" $value) (kindIs "invalid" $value)) }}
{{- /* A values file's numbers are floats, which toString would write as 2.0261229e+07. */}}
{{- $_ := set .parent .key (toJson $value) }}
{{- end }}
{{- end }}

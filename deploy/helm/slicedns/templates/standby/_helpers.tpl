{{/*
The standby's values, as JSON. `helm upgrade --reuse-values` from a chart without them
leaves out what values.yaml gives, so the defaults that aren't empty are repeated here.
*/}}
{{- define "slicedns.standby.values" -}}
{{- $values := deepCopy (.Values.standby | default dict) }}
{{- $defaults := dict
  "keep" true
  "replicas" 3
  "upstreams" (list "/etc/resolv.conf")
  "resources" (dict "requests" (dict "cpu" "200m" "memory" "1536Mi"))
}}
{{- range $key, $default := $defaults }}
{{- if not (hasKey $values $key) }}
{{- $_ := set $values $key $default }}
{{- end }}
{{- end }}
{{- toJson $values }}
{{- end }}

{{- define "slicedns.standby.name" -}}
{{ include "slicedns.fullname" . }}-standby
{{- end }}

{{- define "slicedns.standby.metadata" -}}
name: {{ include "slicedns.standby.name" . }}
namespace: {{ .Release.Namespace | quote }}
{{ include "slicedns.standby.marks" (dict "root" .) }}
{{- end }}

{{/*
The labels and annotations of each of its objects. Takes `root`, and any more `annotations`.
While OpenShift's DNS is wired, every Service name fails without the standby, so Helm leaves it be.
*/}}
{{- define "slicedns.standby.marks" -}}
{{- $annotations := deepCopy (.annotations | default dict) }}
{{- if (include "slicedns.standby.values" .root | fromJson).keep }}
{{- $_ := set $annotations "helm.sh/resource-policy" "keep" }}
{{- end -}}
labels:
  {{- include "slicedns.standby.labels" .root | nindent 2 }}
{{- with $annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The name differs from slicedns's, so that neither one's selectors take the other's Pods. */}}
{{- define "slicedns.standby.labels" -}}
app.kubernetes.io/name: {{ include "slicedns.name" . }}-standby
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* There is no cache: the cluster's DNS has one in front, and a second would add to its delay. */}}
{{- define "slicedns.standby.corefile" -}}
{{- $standby := include "slicedns.standby.values" . | fromJson -}}
.:5353 {
    bufsize 1232
    errors
    health :8080 {
        lameduck {{ int .Values.lameduck }}s
    }
    ready :8181
    prometheus :9153
    kubernetes {{ .Values.zone }} in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    forward . {{ join " " $standby.upstreams }} {
        policy sequential
    }
}
{{- range $standby.servers }}
{{ range .zones }}{{ . }}:5353 {{ end }}{
    bufsize 1232
    errors
    prometheus :9153
    forward . {{ join " " .upstreams }}
}
{{- end }}
{{- end }}

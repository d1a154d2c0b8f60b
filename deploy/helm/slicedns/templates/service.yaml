{{- include "slicedns.prepareValues" . -}}
{{- if eq (toString .Values.enabled) "false" }}
{{- fail "enabled=false works only through a parent chart: give its dependency `condition: slicedns.enabled`" }}
{{- end }}
{{- $name := include "slicedns.fullname" . }}
{{- if not (regexMatch "^[a-z][a-z0-9-]{0,52}$" $name) }}
{{- fail (printf "%s can't name the Service: start it with a letter, and use no dots and at most 53 characters, or set fullnameOverride" $name) }}
{{- end }}
{{- range include "slicedns.parts" . | fromJsonArray }}
{{- if .dnsPort }}
{{- $address := $.Values.service.clusterIP | default "" }}
{{- if eq .component "standby" }}
{{- $own := required "set standby.clusterIP to a free address in the Service network: slicedns and the cluster's DNS can't look the standby up by name" $.Values.standby.clusterIP }}
{{- if eq $own $address }}
{{- fail "standby.clusterIP and service.clusterIP must differ" }}
{{- end }}
{{- $address = $own }}
{{- end }}
{{- $_ := set . "annotations" (merge (.annotations | default dict) ($.Values.service.annotations | default dict)) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "slicedns.part.metadata" . | nindent 2 }}
spec:
  {{- with $.Values.service.ipFamilyPolicy }}
  ipFamilyPolicy: {{ . }}
  {{- end }}
  {{- with $address }}
  clusterIP: {{ quote . }}
  {{- end }}
  {{- if and (eq .component "slicedns") $.Values.service.selectorless }}
  # No selector: the Deployment {{ $name }}-selectorless writes the endpoints.
  {{- else }}
  selector:
    {{- toYaml .labels | nindent 4 }}
  {{- end }}
  ports:
    - { name: dns, port: 53, targetPort: dns, protocol: UDP }
    - { name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP }
{{- end }}
{{- end }}

{{- include "slicedns.restoreStrings" . -}}
{{- if eq (toString .Values.enabled) "false" }}
{{- fail "enabled=false works only through a parent chart: give its dependency `condition: slicedns.enabled`" }}
{{- end }}
{{- $name := include "slicedns.fullname" . }}
{{- if not (regexMatch "^[a-z][a-z0-9-]{0,52}$" $name) }}
{{- fail (printf "%s can't name the Service: start it with a letter, and use no dots and at most 53 characters, or set fullnameOverride" $name) }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "slicedns.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.service.ipFamilyPolicy }}
  ipFamilyPolicy: {{ . }}
  {{- end }}
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  {{- if include "slicedns.selectorless.enabled" . }}
  # No selector: the Deployment {{ $name }}-selectorless writes the endpoints.
  {{- else }}
  selector:
    {{- include "slicedns.labels" . | nindent 4 }}
  {{- end }}
  ports:
    - { name: dns, port: 53, targetPort: dns, protocol: UDP }
    - { name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP }

{{- if not (regexMatch "^[a-z][a-z0-9-]*$" .Release.Name) }}
{{- fail "the release's name is also its Service's: start it with a letter, and use no dots" }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "slicedns.metadata" . | nindent 2 }}
spec:
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- include "slicedns.labels" . | nindent 4 }}
  ports:
    - { name: dns, port: 53, targetPort: dns, protocol: UDP }
    - { name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP }

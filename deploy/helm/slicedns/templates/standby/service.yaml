{{- include "slicedns.restoreStrings" . -}}
{{- $standby := include "slicedns.standby.values" . | fromJson }}
{{- if $standby.enabled -}}
{{- $address := required "set standby.clusterIP to a free address in the Service network: slicedns and the cluster's DNS can't look the standby up by name" $standby.clusterIP }}
{{- if eq $address (.Values.service.clusterIP | default "") }}
{{- fail "standby.clusterIP and service.clusterIP must differ" }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "slicedns.standby.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "slicedns.standby.marks" (dict "root" . "annotations" .Values.service.annotations) | nindent 2 }}
spec:
  {{- with .Values.service.ipFamilyPolicy }}
  ipFamilyPolicy: {{ . }}
  {{- end }}
  clusterIP: {{ quote $address }}
  selector:
    {{- include "slicedns.standby.labels" . | nindent 4 }}
  ports:
    - { name: dns, port: 53, targetPort: dns, protocol: UDP }
    - { name: dns-tcp, port: 53, targetPort: dns-tcp, protocol: TCP }
{{- end }}

{{- $standby := include "standby.values" . | fromJson }}
{{- if $standby.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "standby.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken replica must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "standby.labels" . | nindent 6 }}
{{- end }}

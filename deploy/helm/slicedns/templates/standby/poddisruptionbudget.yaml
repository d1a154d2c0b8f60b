{{- include "slicedns.restoreStrings" . -}}
{{- $standby := include "slicedns.standby.values" . | fromJson }}
{{- if $standby.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "slicedns.standby.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken replica must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "slicedns.standby.labels" . | nindent 6 }}
{{- end }}

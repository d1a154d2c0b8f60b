{{- include "slicedns.restoreStrings" . -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "slicedns.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken replica must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "slicedns.labels" . | nindent 6 }}

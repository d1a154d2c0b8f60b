{{- include "slicedns.prepareValues" . -}}
{{- range include "slicedns.parts" . | fromJsonArray }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "slicedns.part.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken replica must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml .labels | nindent 6 }}
{{- end }}

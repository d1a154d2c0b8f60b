{{- include "slicedns.prepareValues" . -}}
{{- $kept := lookup "v1" "Service" .Release.Namespace (printf "%s-standby" (include "slicedns.fullname" .)) }}
{{- if and (not .Values.standby.enabled) (dig "metadata" "annotations" "helm.sh/resource-policy" "" $kept) }}
{{- fail "a standby is running, and while OpenShift's DNS is wired every Service name depends on it: take the wiring out, upgrade with standby.enabled=true and standby.keep=false, and then turn it off" }}
{{- end }}
{{- range include "slicedns.parts" . | fromJsonArray }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "slicedns.part.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .replicas }}
  selector:
    matchLabels:
      {{- toYaml .labels | nindent 6 }}
  {{- if .dnsPort }}
  # Time for traffic to find a new replica before the next old one goes.
  minReadySeconds: 5
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- if .hostNetwork }}
      # A new replica needs the old one's ports.
      maxUnavailable: 1
      maxSurge: 0
      {{- else }}
      maxUnavailable: 0
      maxSurge: 1
      {{- end }}
  template:
    metadata:
      {{- include "slicedns.podMetadata" (dict "root" $ "labels" .labels "annotations" .podAnnotations) | nindent 6 }}
    spec:
      {{- include "slicedns.podSettings" (dict "root" $ "part" .) | nindent 6 }}
      {{- with $.Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if .hostNetwork }}
      hostNetwork: true
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- toYaml .labels | nindent 14 }}
        {{- if .dnsPort }}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- toYaml .labels | nindent 14 }}
        {{- end }}
      {{- include (printf "slicedns.%s.pod" .program) (dict "root" $ "part" .) | trim | nindent 6 }}
{{- end }}

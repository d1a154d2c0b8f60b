{{- define "slicedns.backfill.part" -}}
{{- $backfill := .Values.backfill }}
{{- $args := list
  (printf "--service=%s" (join "," $backfill.services))
  (printf "--pod-selector=%s" $backfill.podSelector)
  (printf "--grace=%ds" (int $backfill.grace))
  (printf "--rate=%d" (int $backfill.rate))
}}
{{- include "slicedns.writer.part" (dict "root" . "part" (dict
  "component" "backfill"
  "args" (concat $args ($backfill.extraArgs | default list))
  "replicas" $backfill.replicas
  "resources" $backfill.resources
)) }}
{{- end }}

{{- define "slicedns.selectorless.part" -}}
{{- $args := list
  "--selectorless"
  "--namespace=$(POD_NAMESPACE)"
  (printf "--service=%s" (include "slicedns.fullname" .))
  (printf "--pod-selector=app.kubernetes.io/name=%s,app.kubernetes.io/instance=%s" (include "slicedns.name" .) .Release.Name)
}}
{{- include "slicedns.writer.part" (dict "root" . "part" (dict
  "component" "selectorless"
  "args" $args
  "replicas" 2
  "resources" (dict "requests" (dict "cpu" "10m" "memory" "32Mi"))
)) }}
{{- end }}

{{/* Adds what both writers share to `part`. */}}
{{- define "slicedns.writer.part" -}}
{{- $placement := pick .root.Values "nodeSelector" "tolerations" }}
{{- /* An anti-affinity that is meant to spread slicedns could leave these Pods no node. */}}
{{- with (.root.Values.affinity | default dict).nodeAffinity }}
{{- $_ := set $placement "affinity" (dict "nodeAffinity" .) }}
{{- end }}
{{- toJson (merge .part (dict "program" "writer" "placement" $placement "adminPort" 9154)) }}
{{- end }}

{{- define "slicedns.writer.pod" -}}
{{- $part := .part }}
{{- with .root }}
containers:
  - name: {{ $part.component }}
    {{- include "slicedns.containerSettings" . | nindent 4 }}
    args:
      - backfill
      - "--admin-listen=[::]:{{ int $part.adminPort }}"
      - "--lease-namespace=$(POD_NAMESPACE)"
      - "--lease-name={{ $part.name }}"
      {{- range $part.args }}
      - {{ quote . }}
      {{- end }}
    # Not written out, so that a kustomize overlay can change the namespace.
    env:
      - name: POD_NAMESPACE
        valueFrom:
          fieldRef: { fieldPath: metadata.namespace }
    ports:
      - { name: admin, containerPort: {{ int $part.adminPort }}, protocol: TCP }
    livenessProbe:
      httpGet: { path: /healthz, port: admin }
      periodSeconds: 10
      timeoutSeconds: 5
      failureThreshold: 6
    readinessProbe:
      httpGet: { path: /readyz, port: admin }
      periodSeconds: 2
      timeoutSeconds: 2
      failureThreshold: 3
    {{- with $part.resources }}
    resources:
      {{- toYaml . | nindent 6 }}
    {{- end }}
{{- end }}
{{- end }}

{{/* What a writer needs wherever its Services are. */}}
{{- define "slicedns.writer.sliceRules" -}}
- apiGroups: [""]
  resources: [services, pods]
  verbs: [list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch, create, update, delete]
# OpenShift asks for this before it admits a slice with an address of the pod network.
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices/restricted]
  verbs: [create]
{{- end }}

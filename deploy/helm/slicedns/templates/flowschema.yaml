{{- include "slicedns.prepareValues" . -}}
{{- /*
Outside kube-system, every ServiceAccount shares the level workload-low with each hosted operator.
workload-high is CoreDNS's. The levels above it keep nodes and leaders alive, and are no place for a
large list. A level of our own would take a share from all the others, and still be too small.
*/}}
{{- /* `helm template` claims every API that Helm knows, so the cluster's version picks one. */}}
{{- $version := ternary "v1" "v1beta3" (semverCompare ">=1.29.0-0" .Capabilities.KubeVersion.Version) }}
{{- $api := printf "flowcontrol.apiserver.k8s.io/%s" $version }}
{{- if and .Values.flowSchema.enabled (.Capabilities.APIVersions.Has $api) -}}
apiVersion: {{ $api }}
kind: FlowSchema
metadata:
  {{- /* Only RBAC allows a colon in a name. No namespace has a dot, so this stays unique. */}}
  name: {{ include "slicedns.clusterName" . | replace ":" "." }}
  labels:
    {{- include "slicedns.labels" . | nindent 4 }}
spec:
  # The level of CoreDNS in kube-system. Without this, slicedns would queue in workload-low,
  # with the ServiceAccounts of every other namespace.
  priorityLevelConfiguration:
    name: workload-high
  # The lowest match wins, and the built-in schema for all ServiceAccounts has 9000.
  matchingPrecedence: 1000
  distinguisherMethod:
    type: ByUser
  rules:
    {{- range include "slicedns.parts" . | fromJsonArray }}
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ quote .name }}
            namespace: {{ quote .namespace }}
      resourceRules:
        {{- if eq .program "writer" }}
        - apiGroups: ["", discovery.k8s.io, coordination.k8s.io]
          resources: [services, pods, nodes, endpoints, endpointslices, leases]
          verbs: [get, list, watch, create, update, patch, delete]
        {{- else }}
        - apiGroups: ["", discovery.k8s.io]
          resources: [services, {{ ternary "namespaces" "pods" (eq .program "standby") }}, endpointslices]
          verbs: [list, watch]
        {{- end }}
          clusterScope: true
          namespaces: ["*"]
    {{- end }}
{{- end }}

{{/*
A writer is a Deployment of `slicedns backfill`. There are two: `backfill` for the control planes'
Services, and `selectorless` for slicedns's own.

`helm upgrade --reuse-values` from a chart without their values leaves out what values.yaml gives,
so the defaults that aren't empty are repeated here.
*/}}

{{/* "true", or nothing. */}}
{{- define "slicedns.selectorless.enabled" -}}
{{- if dig "selectorless" true .Values.service }}true{{ end }}
{{- end }}

{{- define "slicedns.backfill.podSelector" -}}
hypershift.openshift.io/hosted-control-plane, app, app notin (aws-node-termination-handler,
capi-provider-controller-manager, catalog-operator, certified-operators-catalog,
cloud-controller-manager, cloud-credential-operator, cloud-network-config-controller, cluster-api,
cluster-autoscaler, cluster-image-registry-operator, cluster-network-operator,
cluster-node-tuning-operator, cluster-policy-controller, cluster-storage-operator,
cluster-version-operator, community-operators-catalog, control-plane-operator,
control-plane-pki-operator, csi-snapshot-controller, csi-snapshot-controller-operator, dns-operator,
endpoint-resolver, featuregate-generator, hosted-cluster-config-operator, ignition-server,
ignition-server-proxy, ingress-operator, karpenter, karpenter-operator, konnectivity-agent,
kube-controller-manager, kube-scheduler, kube-storage-version-migrator, kubevirt-csi-driver,
machine-approver, metrics-proxy, multus-admission-controller, network-node-identity,
oauth-openshift, olm-operator, openshift-controller-manager, openshift-oauth-apiserver,
openshift-route-controller-manager, ovnkube-control-plane, packageserver, redhat-operators-catalog)
{{- end }}

{{/* As JSON. */}}
{{- define "slicedns.backfill.values" -}}
{{- $values := deepCopy (.Values.backfill | default dict) }}
{{- $defaults := dict
  "services" (list
    "etcd-discovery" "etcd-discovery-*" "etcd-client" "etcd-client-*"
    "kube-apiserver" "kube-apiserver-private" "kube-apiserverlb"
    "konnectivity-server" "konnectivity-server-local" "openshift-apiserver" "router" "private-router"
  )
  "podSelector" (include "slicedns.backfill.podSelector" . | replace "\n" " ")
  "grace" 5
  "rate" 50
  "replicas" 2
  "resources" (dict "requests" (dict "cpu" "50m" "memory" "128Mi"))
}}
{{- range $key, $default := $defaults }}
{{- if not (hasKey $values $key) }}
{{- $_ := set $values $key $default }}
{{- end }}
{{- end }}
{{- toJson $values }}
{{- end }}

{{/* The writers that are on, as a JSON list. */}}
{{- define "slicedns.writers" -}}
{{- $writers := list }}
{{- $name := include "slicedns.name" . }}
{{- $fullname := include "slicedns.fullname" . }}

{{- $backfill := include "slicedns.backfill.values" . | fromJson }}
{{- if $backfill.enabled }}
{{- $args := list
  (printf "--service=%s" (join "," $backfill.services))
  (printf "--pod-selector=%s" $backfill.podSelector)
  (printf "--grace=%ds" (int $backfill.grace))
  (printf "--rate=%d" (int $backfill.rate))
}}
{{- $writers = append $writers (dict
  "component" "backfill"
  "args" (concat $args ($backfill.extraArgs | default list))
  "replicas" $backfill.replicas
  "resources" $backfill.resources
) }}
{{- end }}

{{- if include "slicedns.selectorless.enabled" . }}
{{- $args := list
  "--selectorless"
  "--namespace=$(POD_NAMESPACE)"
  (printf "--service=%s" $fullname)
  (printf "--pod-selector=app.kubernetes.io/name=%s,app.kubernetes.io/instance=%s" $name .Release.Name)
}}
{{- $writers = append $writers (dict
  "component" "selectorless"
  "args" $args
  "replicas" 2
  "resources" (dict "requests" (dict "cpu" "10m" "memory" "32Mi"))
) }}
{{- end }}

{{- range $writers }}
{{- $_ := set . "name" (printf "%s-%s" $fullname .component) }}
{{- $_ := set . "namespace" $.Release.Namespace }}
{{- /* The name differs from slicedns's, so that none of its selectors takes these Pods. */}}
{{- $_ := set . "labels" (dict
  "app.kubernetes.io/name" (printf "%s-%s" $name .component)
  "app.kubernetes.io/instance" $.Release.Name
) }}
{{- end }}
{{- toJson $writers }}
{{- end }}

{{/* Takes a writer. */}}
{{- define "slicedns.writer.metadata" -}}
name: {{ .name }}
namespace: {{ .namespace | quote }}
labels:
  {{- toYaml .labels | nindent 2 }}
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

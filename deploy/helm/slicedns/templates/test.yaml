{{- include "slicedns.restoreStrings" . -}}
{{- /*
`helm test` runs `slicedns verify`: through the cluster's DNS if `canary` names it, or else straight
against the Service.

`helm template` and kustomize print test hooks like any other object, and whatever applies their
output would run the Pod once. They have no cluster to look anything up in, so they get nothing.
*/}}
{{- range (lookup "v1" "Service" "default" "").items }}
{{- if eq .metadata.name "kubernetes" }}
{{- $fullname := include "slicedns.fullname" $ }}
{{- $ports := include "slicedns.ports" $ | fromJson }}
{{- /* The kubelet gives the Service's address, which is of the API server's family unless it is fixed. */}}
{{- $isIPv6 := contains ":" ($.Values.service.clusterIP | default .spec.clusterIP) }}
{{- $service := printf (ternary "[$(%s_SERVICE_HOST)]" "$(%s_SERVICE_HOST)" $isIPv6) (upper $fullname | replace "-" "_") }}
{{- /* The name differs from slicedns's, so that none of its selectors takes this Pod. */}}
{{- $labels := dict
  "app.kubernetes.io/name" (printf "%s-test" (include "slicedns.name" $))
  "app.kubernetes.io/instance" $.Release.Name
}}
{{- /* The Pod stays until the next test, since `helm test --logs` fails without it. */}}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $fullname }}-test
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "slicedns.podMetadata" (dict "root" $ "labels" $labels "annotations" $hook) | nindent 2 }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: true
  securityContext:
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
  {{- with $.Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $key := list "nodeSelector" "tolerations" }}
  {{- with index $.Values $key }}
  {{ $key }}:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  containers:
    - name: verify
      {{- include "slicedns.containerSettings" $ | nindent 6 }}
      args:
        - verify
        - "--admin={{ $service }}:9153"
        - "--against={{ $.Values.canary | default (printf "%s:53" $service) }}"
        {{- if $.Values.canaryName }}
        - "--service={{ splitList "." $.Values.canaryName | first }}"
        - "--namespace={{ splitList "." $.Values.canaryName | last }}"
        {{- else if not $.Values.canary }}
        {{- range $.Values.services }}
        - "--service={{ . }}"
        {{- end }}
        {{- end }}
      resources:
        requests: { cpu: 10m, memory: 32Mi }
{{- if $.Values.networkPolicy.enabled }}
---
# Admits the Pod for as long as the test runs. It has the Pod's name, since `helm test --logs` may
# ask for the log of a Pod by each hook's name.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $fullname }}-test
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  podSelector:
    matchLabels:
      {{- include "slicedns.labels" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - { port: {{ $ports.dns }}, protocol: UDP }
        - { port: {{ $ports.dns }}, protocol: TCP }
        - { port: {{ $ports.admin }}, protocol: TCP }
      from:
        - podSelector:
            matchLabels:
              {{- toYaml $labels | nindent 14 }}
{{- end }}
{{- end }}
{{- end }}

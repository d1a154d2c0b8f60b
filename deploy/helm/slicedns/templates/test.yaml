{{- include "slicedns.prepareValues" . -}}
{{- /*
`helm test` runs `slicedns verify` through the cluster's DNS. That is the path of real queries, so
the NetworkPolicy needs no exception for it.

`helm template` and kustomize print test hooks like any other object, and whatever applies their
output would run the Pod once. They have no cluster to look anything up in, so they get nothing.
Before Kubernetes 1.29 there are no sidecars, and the Pod would never end.
*/}}
{{- if and (lookup "v1" "Service" .Release.Namespace "") (semverCompare ">=1.29.0-0" .Capabilities.KubeVersion.Version) }}
{{- /* The name differs from slicedns's, so that none of its selectors takes this Pod. */}}
{{- $labels := dict
  "app.kubernetes.io/name" (printf "%s-test" (include "slicedns.name" .))
  "app.kubernetes.io/instance" .Release.Name
}}
{{- /* The Pod stays until the next test, since `helm test --logs` fails without it. */}}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "slicedns.fullname" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  {{- include "slicedns.podMetadata" (dict "root" . "labels" $labels "annotations" $hook) | nindent 2 }}
spec:
  restartPolicy: Never
  # A sidecar that can't sync would otherwise keep trying after Helm has given up.
  activeDeadlineSeconds: 280
  {{- $part := dict "name" (include "slicedns.fullname" .) "placement" (pick .Values "nodeSelector" "tolerations") }}
  {{- include "slicedns.podSettings" (dict "root" . "part" $part) | nindent 2 }}
  # `verify` learns from a server which names to ask for, and a replica tells only clients in its own
  # Pod. So this Pod has a server of its own, which gets no queries.
  initContainers:
    - name: names
      restartPolicy: Always
      {{- include "slicedns.containerSettings" . | nindent 6 }}
      args:
        - serve
        - "--admin-listen=[::]:9153"
        {{- include "slicedns.scopeArgs" . | nindent 8 }}
        - --workers=1
        - --lameduck=0s
      startupProbe:
        httpGet: { path: /readyz, port: 9153 }
        periodSeconds: 1
        failureThreshold: 280
      {{- with .Values.resources }}
      resources:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  containers:
    - name: verify
      {{- include "slicedns.containerSettings" . | nindent 6 }}
      args:
        - verify
        {{- /* With no address the test must fail, and `verify` then prints this text. */}}
        - "--against={{ include "slicedns.clusterDns" . | default "the cluster's DNS wasn't found: set the chart's canary to its address" }}"
        {{- with .Values.canaryName }}
        - "--service={{ splitList "." . | first }}"
        - "--namespace={{ splitList "." . | last }}"
        {{- end }}
      {{- with .Values.resources }}
      resources:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}

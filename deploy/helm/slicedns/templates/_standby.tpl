{{- define "slicedns.standby.part" -}}
{{- $standby := .Values.standby }}
{{- if and .Values.networkPolicy.enabled .Values.hostNetwork.enabled (not $standby.relayFrom) }}
{{- fail "on the host network slicedns relays from the nodes' addresses: give a NetworkPolicy peer for those in standby.relayFrom" }}
{{- end }}
{{- $slicedns := dict "podSelector" (dict "matchLabels" (include "slicedns.labels" . | fromYaml)) }}
{{- /* While OpenShift's DNS is wired, every Service name fails without the standby, so Helm leaves it be. */}}
{{- $kept := ternary (dict "helm.sh/resource-policy" "keep") (dict) $standby.keep }}
{{- /* A new Corefile replaces the Pods. A reload would answer SERVFAIL until it had synced again. */}}
{{- $checksum := dict "checksum/corefile" (include "slicedns.standby.corefile" . | sha256sum) }}
{{- toJson (dict
  "component" "standby"
  "program" "standby"
  "replicas" $standby.replicas
  "placement" (pick $standby "nodeSelector" "tolerations" "affinity")
  "runAsUser" $standby.runAsUser
  "annotations" $kept
  "podAnnotations" $checksum
  "dnsPort" 5353
  "dnsFrom" (concat (list $slicedns) (.Values.networkPolicy.dnsFrom | default list) ($standby.relayFrom | default list))
  "adminPort" 9153
) }}
{{- end }}

{{- define "slicedns.standby.pod" -}}
{{- $part := .part }}
{{- with .root }}
terminationGracePeriodSeconds: {{ add .Values.lameduck 10 }}
containers:
  - name: coredns
    image: {{ required "set standby.image to a CoreDNS image, such as the one that the cluster's DNS runs" .Values.standby.image | quote }}
    imagePullPolicy: {{ .Values.image.pullPolicy }}
    args: [-conf, /etc/coredns/Corefile]
    ports:
      - { name: dns, containerPort: 5353, protocol: UDP }
      - { name: dns-tcp, containerPort: 5353, protocol: TCP }
      - { name: metrics, containerPort: 9153, protocol: TCP }
    # An older CoreDNS opens no port until it has synced.
    startupProbe:
      httpGet: { path: /health, port: 8080 }
      periodSeconds: 2
      timeoutSeconds: 3
      failureThreshold: 150
    livenessProbe:
      httpGet: { path: /health, port: 8080 }
      periodSeconds: 10
      timeoutSeconds: 5
      failureThreshold: 5
    readinessProbe:
      httpGet: { path: /ready, port: 8181 }
      periodSeconds: 2
      timeoutSeconds: 2
      failureThreshold: 3
    {{- with .Values.standby.resources }}
    resources:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    volumeMounts:
      - { name: corefile, mountPath: /etc/coredns, readOnly: true }
    terminationMessagePolicy: FallbackToLogsOnError
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
        # The CoreDNS project's image sets this on its binary, which can't start without it.
        add: [NET_BIND_SERVICE]
volumes:
  - name: corefile
    configMap:
      name: {{ $part.name }}
{{- end }}
{{- end }}

{{/* There is no cache: the cluster's DNS has one in front, and a second would add to its delay. */}}
{{- define "slicedns.standby.corefile" -}}
.:5353 {
    bufsize 1232
    errors
    health :8080 {
        lameduck {{ int .Values.lameduck }}s
    }
    ready :8181
    prometheus :9153
    kubernetes {{ .Values.zone }} in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    forward . {{ join " " .Values.standby.upstreams }} {
        policy sequential
    }
}
{{- range .Values.standby.servers }}
{{ range .zones }}{{ . }}:5353 {{ end }}{
    bufsize 1232
    errors
    prometheus :9153
    forward . {{ join " " .upstreams }}
}
{{- end }}
{{- end }}

{{- include "slicedns.prepareValues" . -}}
{{- if .Values.alerts.enabled -}}
{{- $ours := printf "namespace=%q, pod=~%q" .Release.Namespace (include "slicedns.podPattern" (include "slicedns.fullname" .)) -}}
{{- $backfill := printf "namespace=%q, pod=~%q" .Release.Namespace (include "slicedns.podPattern" (printf "%s-backfill" (include "slicedns.fullname" .))) -}}
{{- /* By a time, since a counter's increase misses the writes before a new replica's first scrape. */ -}}
{{- $hasWritten := printf "time() - max by (namespace) (max_over_time(slicedns_backfill_last_write_timestamp_seconds{%s}[10m]) > 0) < 600" $backfill -}}
{{- /* A range of samples outlives its Pod, and a current sample doesn't. */ -}}
{{- $isThere := printf "and on (namespace, pod) slicedns_serving{%s}" $ours -}}
{{- $manual := .Values.alerts.runbookUrl -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "slicedns.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: slicedns
      rules:
        - alert: SlicednsWatchStale
          expr: max by (namespace, pod) (slicedns_watch_staleness_seconds{ {{- $ours -}} }) > 60
          for: 2m
          labels: { severity: warning }
          annotations:
            summary: A replica can't follow the API server, so its answers may be old.
            runbook_url: {{ printf "%s#a-watch-is-stale" $manual | quote }}
        # A new replica counts the lag's age from 0, so a low age doesn't mean that the lag is over.
        # This goes by whichever came last: an age of over 5 minutes, or 2 minutes with no lag.
        # A slice that backfill has corrected looks like the controller's, so its writes count too.
        - alert: SlicednsControllerBehind
          expr: |
            last_over_time((
              max by (namespace) (slicedns_controller_lag_seconds{ {{- $ours -}} }) > 300
                or max by (namespace) (max_over_time(slicedns_controller_lag_seconds{ {{- $ours -}} }[2m])) == 0
            )[15m:30s]) > 0
              and on (namespace) last_over_time(slicedns_controller_lag_seconds{ {{- $ours -}} }[2m])
            or {{ $hasWritten }}
          for: 1m
          labels: { severity: warning }
          annotations:
            summary: The EndpointSlice controller is over 5 minutes late, or backfill has had to write for it.
            runbook_url: {{ printf "%s#the-controller-is-behind" $manual | quote }}
        # REFUSED is no error: it hands a name back to CoreDNS.
        - alert: SlicednsErrorAnswers
          expr: |
            sum by (namespace, pod) (rate(slicedns_queries_total{ {{- $ours }}, rcode=~"SERVFAIL|FORMERR|NOTIMP|BADVERS"}[5m]))
              / sum by (namespace, pod) (rate(slicedns_queries_total{ {{- $ours -}} }[5m])) > 0.01
              {{ $isThere }}
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: Over 1% of a replica's answers are errors.
            runbook_url: {{ printf "%s#queries-get-errors" $manual | quote }}
        - alert: SlicednsDroppingQueries
          expr: |
            sum by (namespace, pod) (rate(slicedns_dropped_total{ {{- $ours }}, reason!="not_a_query"}[2m])) > 0
              {{ $isThere }}
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A replica keeps dropping queries or replies.
            runbook_url: {{ printf "%s#queries-are-dropped" $manual | quote }}
        {{- if int .Values.replicas }}
        # The disruption budget lets one be away.
        - alert: SlicednsTooFewReplicas
          expr: (sum(slicedns_serving{ {{- $ours -}} }) or vector(0)) < {{ max 1 (sub .Values.replicas 1) }}
          for: 5m
          labels: { severity: critical, namespace: {{ .Release.Namespace | quote }} }
          annotations:
            summary: Too few replicas are answering.
            runbook_url: {{ printf "%s#too-few-replicas-answer" $manual | quote }}
        {{- end }}
        {{- if or .Values.standby.enabled .Values.fallback }}
        - alert: SlicednsNoUsableFallback
          expr: max by (namespace, pod) (slicedns_fallback_usable{ {{- $ours -}} }) == 0
          for: 2m
          labels: { severity: critical }
          annotations:
            summary: A replica has no fallback server to relay other names to.
            runbook_url: {{ printf "%s#no-fallback-is-usable" $manual | quote }}
        {{- end }}
        # This and the next are silent without a canary, so rules that are loaded elsewhere needn't
        # change when it is turned on.
        # For each replica, since one that asks a sound DNS Pod would hide one that doesn't.
        # An average, since the canary flaps when only some DNS Pods bypass slicedns. One short
        # miss stays in the average for 5 minutes, so the alert waits for longer than that.
        - alert: SlicednsBypassed
          expr: |
            max by (namespace, pod) (avg_over_time(slicedns_canary_reached{ {{- $ours -}} }[5m])) < 0.9
              {{ $isThere }}
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: The cluster's DNS doesn't always reach slicedns, so etcd's names get stock answers.
            runbook_url: {{ printf "%s#the-clusters-dns-bypasses-slicedns" $manual | quote }}
        # The lag's age is read over 2 minutes, which carries it across a change of replicas.
        # Backfill's writes don't count here: what it has corrected, stock CoreDNS answers rightly.
        - alert: SlicednsBypassedWhileControllerBehind
          expr: |
            min by (namespace) (
              avg_over_time(slicedns_canary_reached{ {{- $ours -}} }[2m]) < 0.5
                {{ $isThere }}
            )
              and max by (namespace) (max_over_time(slicedns_controller_lag_seconds{ {{- $ours -}} }[2m])) > 30
              and max by (namespace) (slicedns_controller_lag_headless_members{ {{- $ours -}} }) > 0
          for: 1m
          labels: { severity: critical }
          annotations:
            summary: The cluster's DNS bypasses slicedns while the EndpointSlice controller is late, so etcd's names get wrong answers.
            runbook_url: {{ printf "%s#bypassed-while-the-controller-is-behind" $manual | quote }}
        {{- range include "slicedns.parts" . | fromJsonArray }}
        {{- if and (eq .program "writer") (int .replicas) }}
        {{- $isBackfill := eq .component "backfill" }}
        {{- $theirs := printf "namespace=%q, pod=~%q" .namespace (include "slicedns.podPattern" .name) }}
        - alert: {{ ternary "SlicednsBackfillInactive" "SlicednsSelectorlessInactive" $isBackfill }}
          expr: (max(slicedns_backfill_active{ {{- $theirs -}} }) or vector(0)) == 0
          for: 5m
          labels: { severity: {{ ternary "warning" "critical" $isBackfill }}, namespace: {{ quote .namespace }} }
          annotations:
            {{- if $isBackfill }}
            summary: No backfill replica is active, so Services wait for the EndpointSlice controller.
            {{- else }}
            summary: Nothing keeps the endpoints of slicedns's own Service current.
            {{- end }}
            runbook_url: {{ printf "%s#no-backfill-replica-is-active" $manual | quote }}
        {{- if $isBackfill }}
        # One write stays in the window for 10 minutes, so the alert needs writes that span 5 more.
        - alert: SlicednsBackfillWriting
          expr: {{ $hasWritten }}
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: The EndpointSlice controller keeps being late, so Services depend on backfill.
            runbook_url: {{ printf "%s#backfill-keeps-writing" $manual | quote }}
        {{- end }}
        {{- end }}
        {{- end }}
{{- end }}

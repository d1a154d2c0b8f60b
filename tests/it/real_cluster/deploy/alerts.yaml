# For `promtool test rules`. Each alert fires for the sick replica, and not for the sound one.
rule_files: [rules.json]
tests:
  - interval: 1m
    input_series:
      - { series: 'slicedns_watch_staleness_seconds{namespace="dns", pod="slicedns-a-sick", watch="pods"}', values: 0+60x15 }
      - { series: 'slicedns_watch_staleness_seconds{namespace="dns", pod="slicedns-a-sound", watch="pods"}', values: 10x15 }
      - { series: 'slicedns_watch_staleness_seconds{namespace="dns", pod="slicedns-other-a-b", watch="pods"}', values: 999x15 }
      - { series: 'slicedns_controller_lag_seconds{namespace="dns", pod="slicedns-a-sick"}', values: 0+60x15 }
      - { series: 'slicedns_queries_total{namespace="dns", pod="slicedns-a-sick", rcode="NOERROR"}', values: 0+100x15 }
      - { series: 'slicedns_queries_total{namespace="dns", pod="slicedns-a-sick", rcode="SERVFAIL"}', values: 0+2x15 }
      - { series: 'slicedns_queries_total{namespace="dns", pod="slicedns-a-sound", rcode="REFUSED"}', values: 0+1000x15 }
      - { series: 'slicedns_queries_total{namespace="dns", pod="slicedns-a-sound", rcode="SERVFAIL"}', values: 0+2x15 }
      - { series: 'slicedns_dropped_total{namespace="dns", pod="slicedns-a-sick", reason="receive_buffer_full"}', values: 0+1x15 }
      - { series: 'slicedns_dropped_total{namespace="dns", pod="slicedns-a-sound", reason="not_a_query"}', values: 0+9x15 }
      - { series: 'slicedns_serving{namespace="dns", pod="slicedns-a-sick"}', values: 1 1 1 0x12 }
      - { series: 'slicedns_serving{namespace="dns", pod="slicedns-a-sound"}', values: 1x15 }
      - { series: 'slicedns_fallback_usable{namespace="dns", pod="slicedns-a-sick"}', values: 1 1 1 0x12 }
      - { series: 'slicedns_fallback_usable{namespace="dns", pod="slicedns-a-sound"}', values: 1x15 }
      - { series: 'slicedns_canary_reached{namespace="dns", pod="slicedns-a-sick"}', values: 1 0x14 }
      - { series: 'slicedns_canary_reached{namespace="dns", pod="slicedns-a-sound"}', values: 1x9 0 0 0 1x2 }
      - { series: 'slicedns_backfill_active{namespace="dns", pod="slicedns-backfill-a-1"}', values: 1 1 1 0x12 }
      - { series: 'slicedns_backfill_active{namespace="dns", pod="slicedns-backfill-a-2"}', values: 0x15 }
      - { series: 'slicedns_backfill_active{namespace="dns", pod="slicedns-selectorless-a-1"}', values: 1x15 }
      - { series: 'slicedns_backfill_active{namespace="dns", pod="slicedns-selectorless-a-2"}', values: 0x15 }
    promql_expr_test:
      - { eval_time: 2m, expr: 'ALERTS{alertstate="firing"}', exp_samples: [] }
      - eval_time: 12m
        expr: count without (alertstate) (ALERTS{alertstate="firing"})
        exp_samples:
          - { value: 1, labels: '{alertname="SlicednsWatchStale", severity="warning", namespace="dns", pod="slicedns-a-sick"}' }
          - { value: 1, labels: '{alertname="SlicednsControllerBehind", severity="warning", namespace="dns"}' }
          - { value: 1, labels: '{alertname="SlicednsErrorAnswers", severity="warning", namespace="dns", pod="slicedns-a-sick"}' }
          - { value: 1, labels: '{alertname="SlicednsDroppingQueries", severity="warning", namespace="dns", pod="slicedns-a-sick"}' }
          - { value: 1, labels: '{alertname="SlicednsTooFewReplicas", severity="critical", namespace="dns"}' }
          - { value: 1, labels: '{alertname="SlicednsNoUsableFallback", severity="critical", namespace="dns", pod="slicedns-a-sick"}' }
          - { value: 1, labels: '{alertname="SlicednsBypassed", severity="warning", namespace="dns", pod="slicedns-a-sick"}' }
          - { value: 1, labels: '{alertname="SlicednsBackfillInactive", severity="warning", namespace="dns"}' }

  # A canary that flaps is a bypass by some DNS Pods. A short miss is none.
  - interval: 1m
    input_series:
      - { series: 'slicedns_canary_reached{namespace="dns", pod="slicedns-a-sick"}', values: 1 0 1 1 0 1 0 1 1 0 1 0 1 1 0 1 }
      - { series: 'slicedns_canary_reached{namespace="dns", pod="slicedns-a-sound"}', values: 1 1 0 0 0 1x10 }
    promql_expr_test:
      - eval_time: 15m
        expr: count by (pod) (last_over_time(ALERTS{alertname="SlicednsBypassed", alertstate="firing"}[15m]))
        exp_samples:
          - { value: 1, labels: '{pod="slicedns-a-sick"}' }

  # Writes that go on are a late controller.
  - interval: 1m
    input_series:
      - { series: 'slicedns_backfill_writes_total{namespace="dns", pod="slicedns-backfill-a-1", verb="update", result="written"}', values: 0 1 1 1 1 2 2 2 2 3x15 }
    promql_expr_test:
      - eval_time: 17m
        expr: count by (namespace) (ALERTS{alertname="SlicednsBackfillWriting", alertstate="firing"})
        exp_samples:
          - { value: 1, labels: '{namespace="dns"}' }

  # One short burst is none. Nor is a race that the controller won, or slicedns's own Service.
  - interval: 1m
    input_series:
      - { series: 'slicedns_backfill_writes_total{namespace="dns", pod="slicedns-backfill-a-1", verb="update", result="written"}', values: 0 50 90x28 }
      - { series: 'slicedns_backfill_writes_total{namespace="dns", pod="slicedns-backfill-a-1", verb="update", result="overtaken"}', values: 0+1x30 }
      - { series: 'slicedns_backfill_writes_total{namespace="dns", pod="slicedns-selectorless-a-1", verb="create", result="written"}', values: 0+1x30 }
    promql_expr_test:
      - eval_time: 30m
        expr: last_over_time(ALERTS{alertname="SlicednsBackfillWriting", alertstate="firing"}[30m])
        exp_samples: []

  # Two of three replicas are enough.
  - interval: 1m
    input_series:
      - { series: 'slicedns_serving{namespace="dns", pod="slicedns-a-1"}', values: 1x15 }
      - { series: 'slicedns_serving{namespace="dns", pod="slicedns-a-2"}', values: 1x15 }
    alert_rule_test:
      - { eval_time: 12m, alertname: SlicednsTooFewReplicas, exp_alerts: [] }

  # With no replica at all there is no series either.
  - interval: 1m
    input_series: []
    promql_expr_test:
      - eval_time: 12m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - { value: 1, labels: '{alertname="SlicednsTooFewReplicas"}' }
          - { value: 1, labels: '{alertname="SlicednsBackfillInactive"}' }
          - { value: 1, labels: '{alertname="SlicednsSelectorlessInactive"}' }

# For `promtool test rules`. Each alert fires for the sick replica, and not for the sound one.
rule_files: [rules.yaml]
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
      - { series: 'slicedns_serving{namespace="dns", pod="slicedns-a-sick"}', values: 1x15 }
      - { series: 'slicedns_serving{namespace="dns", pod="slicedns-a-sound"}', values: 1x15 }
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
      - { series: 'slicedns_backfill_last_write_timestamp_seconds{namespace="dns", pod="slicedns-backfill-a-1"}', values: 0 60x3 300x3 540x15 }
    promql_expr_test:
      - eval_time: 17m
        expr: count by (namespace) (ALERTS{alertname="SlicednsBackfillWriting", alertstate="firing"})
        exp_samples:
          - { value: 1, labels: '{namespace="dns"}' }

  # One short burst is none. Nor is a race that the controller won, or slicedns's own Service.
  - interval: 1m
    input_series:
      - { series: 'slicedns_backfill_last_write_timestamp_seconds{namespace="dns", pod="slicedns-backfill-a-1"}', values: 0 60 120x28 }
      - { series: 'slicedns_backfill_writes_total{namespace="dns", pod="slicedns-backfill-a-1", verb="update", result="overtaken"}', values: 0+1x30 }
      - { series: 'slicedns_backfill_last_write_timestamp_seconds{namespace="dns", pod="slicedns-selectorless-a-1"}', values: 0+60x30 }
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

  # The lag outlasts two changes of replica, each of which counts its age from 0. It ends at 16:00.
  - interval: 1m
    input_series:
      - { series: 'slicedns_controller_lag_seconds{namespace="dns", pod="slicedns-a-1"}', values: 0+60x8 stale }
      - { series: 'slicedns_controller_lag_seconds{namespace="dns", pod="slicedns-b-1"}', values: _x9 0+60x3 stale }
      - { series: 'slicedns_controller_lag_seconds{namespace="dns", pod="slicedns-c-1"}', values: _x13 0 60 120 0x5 20 0 20x5 }
    promql_expr_test:
      - eval_time: 16m
        expr: count by (alertname) (count_over_time(ALERTS{alertname="SlicednsControllerBehind", alertstate="firing"}[9m30s]) == 10)
        exp_samples:
          - { value: 1, labels: '{alertname="SlicednsControllerBehind"}' }
      # Nor does a short lag bring it back.
      - eval_time: 28m
        expr: last_over_time(ALERTS{alertname="SlicednsControllerBehind"}[9m])
        exp_samples: []

  # Backfill hides the lag from the replicas: with one write, or with writes before its first scrape.
  - interval: 1m
    input_series:
      - { series: 'slicedns_controller_lag_seconds{namespace="dns", pod="slicedns-a-1"}', values: 0x40 }
      - { series: 'slicedns_backfill_last_write_timestamp_seconds{namespace="dns", pod="slicedns-backfill-a-1"}', values: 0x11 720x6 stale }
      - { series: 'slicedns_backfill_last_write_timestamp_seconds{namespace="dns", pod="slicedns-backfill-b-1"}', values: _x25 1490x15 }
      # First scraped at 37:00, long after its last write.
      - { series: 'slicedns_backfill_last_write_timestamp_seconds{namespace="dns", pod="slicedns-backfill-c-1"}', values: _x37 60x3 }
    promql_expr_test:
      - { eval_time: 11m, expr: &behind 'count(ALERTS{alertname="SlicednsControllerBehind", alertstate="firing"})', exp_samples: [] }
      - { eval_time: 13m, expr: *behind, exp_samples: [{ value: 1 }] }
      - { eval_time: 20m, expr: *behind, exp_samples: [{ value: 1 }] }
      - { eval_time: 24m, expr: *behind, exp_samples: [] }
      - { eval_time: 26m, expr: *behind, exp_samples: [{ value: 1 }] }
      - { eval_time: 39m, expr: *behind, exp_samples: [] }

  # A Pod's alerts end with it, whether they were firing or about to.
  - interval: 1m
    input_series:
      - { series: 'slicedns_serving{namespace="dns", pod="slicedns-a-1"}', values: 1x8 stale }
      - { series: 'slicedns_queries_total{namespace="dns", pod="slicedns-a-1", rcode="SERVFAIL"}', values: 0+9x8 stale }
      - { series: 'slicedns_dropped_total{namespace="dns", pod="slicedns-a-1", reason="send_failed"}', values: 0+9x8 stale }
      - { series: 'slicedns_canary_reached{namespace="dns", pod="slicedns-a-1"}', values: 0x8 stale }
      - { series: 'slicedns_controller_lag_seconds{namespace="dns", pod="slicedns-a-1"}', values: 0+60x8 stale }
      - { series: 'slicedns_controller_lag_headless_members{namespace="dns", pod="slicedns-a-1"}', values: 1x8 stale }
    promql_expr_test:
      - { eval_time: 8m, expr: &of_a_pod 'count(ALERTS{pod!=""})', exp_samples: [{ value: 3 }] }
      - { eval_time: 9m, expr: *of_a_pod, exp_samples: [] }
      - { eval_time: 11m, expr: 'ALERTS{alertname=~".*ControllerBehind"}', exp_samples: [] }

  # Bypassed while the controller is late, from 3:00. The replica changes at 8:00, and the wiring is back at 12:00.
  - interval: 1m
    input_series:
      - { series: 'slicedns_serving{namespace="dns", pod="slicedns-a-1"}', values: 1x7 stale }
      - { series: 'slicedns_canary_reached{namespace="dns", pod="slicedns-a-1"}', values: 1 1 1 0x4 stale }
      - { series: 'slicedns_controller_lag_seconds{namespace="dns", pod="slicedns-a-1"}', values: 0+60x7 stale }
      - { series: 'slicedns_controller_lag_headless_members{namespace="dns", pod="slicedns-a-1"}', values: 1x7 stale }
      - { series: 'slicedns_serving{namespace="dns", pod="slicedns-b-1"}', values: _x8 1x7 }
      - { series: 'slicedns_canary_reached{namespace="dns", pod="slicedns-b-1"}', values: _x8 0x3 1x3 }
      - { series: 'slicedns_controller_lag_seconds{namespace="dns", pod="slicedns-b-1"}', values: _x8 5+60x7 }
      - { series: 'slicedns_controller_lag_headless_members{namespace="dns", pod="slicedns-b-1"}', values: _x8 1x7 }
    promql_expr_test:
      - { eval_time: 5m, expr: &outage 'count(ALERTS{alertname="SlicednsBypassedWhileControllerBehind", alertstate="firing", severity="critical"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 8m, expr: *outage, exp_samples: [{ value: 1 }] }
      - { eval_time: 13m, expr: *outage, exp_samples: [] }

  # One miss while it is late is no outage. Nor is a bypass beside changes that are only in flight.
  - interval: 1m
    input_series:
      - { series: 'slicedns_serving{namespace="dns", pod="slicedns-a-1"}', values: 1x20 }
      - { series: 'slicedns_canary_reached{namespace="dns", pod="slicedns-a-1"}', values: 1 1 1 0 1x5 0x10 }
      - { series: 'slicedns_controller_lag_seconds{namespace="dns", pod="slicedns-a-1"}', values: 0+60x6 2x13 }
      - { series: 'slicedns_controller_lag_headless_members{namespace="dns", pod="slicedns-a-1"}', values: 1x20 }
    promql_expr_test:
      - eval_time: 20m
        expr: last_over_time(ALERTS{alertname="SlicednsBypassedWhileControllerBehind"}[20m])
        exp_samples: []

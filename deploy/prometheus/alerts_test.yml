# For 'promtool test rules'. Each case lists all that fires at its times.

rule_files: [alerts.yml]

tests:
  - name: a skew that salting fixes, then one that lasts, then one with little load
    interval: 1m
    input_series:
      - {series: saltline_pipeline_readable, values: 1x60}
      - {series: 'saltline_salting_imbalance{instance="a"}', values: 4 4 1x17 4x40}
      - {series: 'saltline_salting_imbalance{instance="b"}', values: 4 4 1x17 4x40}
      - {series: 'saltline_salting_partition_rate{instance="a", partition="3"}', values: 9000x40 20x20}
    promql_expr_test:
      - {eval_time: 15m, expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 35m, expr: *firing, exp_samples: [{labels: '{alertname="SaltlineSkew"}', value: 1}]}
      - {eval_time: 50m, expr: *firing, exp_samples: []}
    alert_rule_test:
      - eval_time: 35m
        alertname: SaltlineSkew
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The busiest partition carries 4.0 times the mean.
              runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlineskew

  - name: idle, then behind, then stalled, then near the end of an hour's retention
    interval: 1m
    input_series:
      - {series: saltline_pipeline_readable, values: 1x80}
      - {series: saltline_pipeline_members, values: 2x80}
      - {series: saltline_pipeline_store_rate, values: 0x9 500x9 0x60}
      - {series: saltline_pipeline_lag_seconds, values: 0x9 120x9 120+60x60}
      - {series: saltline_pipeline_headroom_seconds, values: 3600x9 3480x9 3480-60x58}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 18m, expr: *firing, exp_samples: [&lagging {labels: '{alertname="SaltlineLagging"}', value: 1}]}
      - {eval_time: 25m, expr: *firing, exp_samples: [*lagging, &stalled {labels: '{alertname="SaltlineIngestStalled"}', value: 1}]}
      - {eval_time: 70m, expr: *firing, exp_samples: [*lagging, *stalled, {labels: '{alertname="SaltlineRetentionNear"}', value: 1}]}

  - name: a member restarts, and later all are gone
    interval: 1m
    input_series:
      - {series: saltline_pipeline_readable, values: 1x20}
      - {series: saltline_pipeline_members, values: 1 0 1x7 0x10}
    promql_expr_test:
      - {eval_time: 2m, expr: *firing, exp_samples: []}
      - {eval_time: 15m, expr: *firing, exp_samples: [*stalled]}

  - name: old dead letters, new ones, and a replay
    interval: 1m
    input_series:
      - {series: saltline_pipeline_readable, values: 1x50}
      - {series: saltline_pipeline_dead_letters, values: 7x19 9x19 0x10}
    promql_expr_test:
      - {eval_time: 19m, expr: *firing, exp_samples: []}
      - {eval_time: 21m, expr: *firing, exp_samples: [{labels: '{alertname="SaltlineDeadLetters"}', value: 1}]}
      - {eval_time: 38m, expr: *firing, exp_samples: []}
      - {eval_time: 42m, expr: *firing, exp_samples: []}

  - name: one shard has a burst of parts, and the other keeps them and fills up
    interval: 1m
    input_series:
      - {series: saltline_pipeline_readable, values: 1x20}
      - {series: 'saltline_pipeline_parts{shard="a"}', values: 900x4 30x15}
      - {series: 'saltline_pipeline_parts{shard="b"}', values: 600x20}
      - {series: 'saltline_pipeline_disk_free_ratio{shard="a"}', values: 0.5x20}
      - {series: 'saltline_pipeline_disk_free_ratio{shard="b"}', values: 0.05x20}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 12m
        expr: *firing
        exp_samples: [{labels: '{alertname="SaltlineTooManyParts"}', value: 1}, {labels: '{alertname="SaltlineDiskFilling"}', value: 1}]

  - name: a gap that a member finds as it starts, and another while it runs
    interval: 1m
    input_series:
      - {series: saltline_pipeline_readable, values: 1x120}
      - {series: saltline_ingest_expired_offsets_total, values: _ _ 400x97 450x20}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: [&lost {labels: '{alertname="SaltlineOffsetsLost"}', value: 1}]}
      - {eval_time: 90m, expr: *firing, exp_samples: []}
      - {eval_time: 105m, expr: *firing, exp_samples: [*lost]}

  - name: a gap that only the console sees
    interval: 1m
    input_series:
      - {series: saltline_pipeline_readable, values: 1x5}
      - {series: saltline_pipeline_expired_offsets, values: 0 0 400x3}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing, exp_samples: []}
      - {eval_time: 3m, expr: *firing, exp_samples: [*lost]}

  - name: Kafka goes down, and then the console
    interval: 1m
    input_series:
      - {series: 'saltline_pipeline_readable{server="kafka"}', values: 1x9 0x9 stale}
      - {series: 'saltline_publisher_readings_total{outcome="acknowledged"}', values: 0+100x9 900x20}
      - {series: 'saltline_publisher_readings_total{outcome="unavailable"}', values: 0x9 100+100x9}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 18m
        expr: *firing
        exp_samples: [{labels: '{alertname="SaltlineServerUnreadable"}', value: 1}, {labels: '{alertname="SaltlineRefusingReadings"}', value: 1}]
      - {eval_time: 28m, expr: *firing, exp_samples: [{labels: '{alertname="SaltlineUnwatched"}', value: 1}]}

  - name: devices that look silent while storing lags, then truly silent ones, then warm ones, then a failing watch
    interval: 1m
    input_series:
      - {series: saltline_pipeline_readable, values: 1x60}
      - {series: saltline_pipeline_lag_seconds, values: 0 0 200 200 0x56}
      - {series: 'saltline_watch_silent_devices{instance="a", watch="quiet"}', values: 0 0 900 900 900 0x4 2x9 0x40}
      - {series: 'saltline_watch_silent_devices{instance="b", watch="quiet"}', values: 0 0 900 900 900 0x4 2x9 0x40}
      - {series: 'saltline_watch_past_limit_devices{watch="warm"}', values: 0x19 3x9 stale}
      - {series: 'saltline_watch_checked{watch="warm"}', values: 1x29 0x30}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 15m, expr: *firing, exp_samples: [{labels: '{alertname="SaltlineDevicesSilent"}', value: 1}]}
      - {eval_time: 25m, expr: *firing, exp_samples: [{labels: '{alertname="SaltlineDevicesPastLimit"}', value: 1}]}
      - {eval_time: 32m, expr: *firing, exp_samples: []}
      - {eval_time: 40m, expr: *firing, exp_samples: [{labels: '{alertname="SaltlineWatchFailing"}', value: 1}]}

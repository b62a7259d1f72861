# The saltline_pipeline_ metrics come from 'saltline console', which sees the lag even when no member runs.

groups:
  - name: saltline
    rules:
      # Salting levels a hot device within seconds, so a skew that lasts is one that it cannot or may not fix.
      - alert: SaltlineSkew
        expr: |
          max without (instance) (saltline_salting_imbalance) > 1.5
          and max without (instance, partition) (saltline_salting_partition_rate) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The busiest partition carries {{ $value | printf "%.1f" }} times the mean.
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlineskew

      - alert: SaltlineLagging
        expr: max without (instance) (saltline_pipeline_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Readings wait {{ $value | humanizeDuration }} to be stored.
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlinelagging

      # Records wait and none is stored, or there is no member to store the next.
      - alert: SaltlineIngestStalled
        expr: |
          max without (instance) (saltline_pipeline_lag_seconds > 60 and saltline_pipeline_store_rate == 0)
          or max without (instance) (saltline_pipeline_members) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Nothing is being stored.
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlineingeststalled

      - alert: SaltlineDeadLetters
        expr: max without (instance) (saltline_pipeline_dead_letters - min_over_time(saltline_pipeline_dead_letters[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Dead letters grew by {{ $value }} in 15 minutes.
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlinedeadletters

      # Half the number at which ClickHouse delays inserts.
      - alert: SaltlineTooManyParts
        expr: max without (instance) (saltline_pipeline_parts) > 500
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: ClickHouse at {{ $labels.shard }} has {{ $value }} parts in one table partition.
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlinetoomanyparts

      - alert: SaltlineDiskFilling
        expr: min without (instance) (saltline_pipeline_disk_free_ratio) < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: ClickHouse at {{ $labels.shard }} has {{ $value | humanizePercentage }} of its disk left.
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlinediskfilling

      # The lag has used three quarters of the topic's retention.
      - alert: SaltlineRetentionNear
        expr: min without (instance) (saltline_pipeline_headroom_seconds < saltline_pipeline_lag_seconds / 3)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: In {{ $value | humanizeDuration }}, Kafka may delete readings that are not stored.
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlineretentionnear

      # A member finds the gap as it starts, before its first scrape, where increase() cannot see it.
      - alert: SaltlineOffsetsLost
        expr: |
          sum(increase(saltline_ingest_expired_offsets_total[1h])) > 0
          or sum(saltline_ingest_expired_offsets_total unless saltline_ingest_expired_offsets_total offset 1h) > 0
          or max(saltline_pipeline_expired_offsets) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka's retention deleted records that were not known to be stored.
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlineoffsetslost

      - alert: SaltlineRefusingReadings
        expr: sum without (instance) (rate(saltline_publisher_readings_total{outcome!="acknowledged"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Readings are not reaching Kafka ({{ $labels.outcome }}).
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlinerefusingreadings

      - alert: SaltlineServerUnreadable
        expr: max without (instance) (saltline_pipeline_readable) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The console cannot read {{ $labels.server }}.
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlineserverunreadable

      - alert: SaltlineUnwatched
        expr: absent(saltline_pipeline_readable)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No console is scraped, so most alerts cannot fire.
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlineunwatched

      # The watches of the settings say how long is too long. While storing lags every device looks silent, and that has its own alerts.
      - alert: SaltlineDevicesSilent
        expr: |
          max without (instance) (saltline_watch_silent_devices) > 0
          unless on () (max_over_time(saltline_pipeline_lag_seconds[2m]) > 60)
        labels: {severity: warning}
        annotations:
          summary: Watch {{ $labels.watch }} finds {{ $value }} silent devices.
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlinedevicessilent

      - alert: SaltlineDevicesPastLimit
        expr: max without (instance) (saltline_watch_past_limit_devices) > 0
        labels: {severity: warning}
        annotations:
          summary: Watch {{ $labels.watch }} finds {{ $value }} devices past its limit.
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlinedevicespastlimit

      - alert: SaltlineWatchFailing
        expr: max without (instance) (saltline_watch_checked) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Watch {{ $labels.watch }} cannot be checked.
          runbook_url: https://github.com/saltline/saltline/blob/main/docs/runbook.md#saltlinewatchfailing

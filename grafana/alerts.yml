# For a Prometheus that scrapes promgrid's /metrics with job="promgrid". Evaluate them there, on its
# own storage: promgrid cannot tell you that it is down.
groups:
  - name: promgrid
    rules:
      - alert: PromgridDown
        expr: up{job="promgrid"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: PromgridNotReady
        expr: promgrid_ready == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has been starting or stopping for 10 minutes."

      - alert: PromgridWritesFailing
        expr: |
          sum by (instance) (rate(promgrid_ingest_failed_requests_total[5m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} fails whole write requests."
          description: The reason label of promgrid_ingest_failed_requests_total says why.

      - alert: PromgridSamplesRejected
        expr: |
          sum by (instance, reason) (rate(promgrid_ingest_rejected_samples_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refuses samples ({{ $labels.reason }})."
          description: The sender's log names the first offender of each request.

      - alert: PromgridUpkeepFailing
        expr: increase(promgrid_store_upkeep_failures_total[15m]) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: Flushes or compactions fail on {{ $labels.instance }}.
          description: The log names the file and the cause.

      - alert: PromgridNoSamples
        expr: |
          sum by (instance) (rate(promgrid_ingest_samples_total[5m])) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Nothing is being written to {{ $labels.instance }}.

      - alert: PromgridWritesSlow
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (
            rate(promgrid_http_request_duration_seconds_bucket{handler="/api/v1/write"}[5m])
          )) > 2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Writes to {{ $labels.instance }} take {{ $value | humanizeDuration }}.
          description: Each waits for a sync, so look at the disk first.

      - alert: PromgridQueriesQueued
        expr: |
          sum by (instance) (promgrid_queries_waiting{lane=~"cheap|heavy"}) > 20
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} queries are waiting on {{ $labels.instance }}."
          description: The log names slow queries, with their plans.

      - alert: PromgridQueryMemoryHigh
        expr: promgrid_query_memory_bytes / promgrid_query_memory_limit_bytes > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Queries on {{ $labels.instance }} are close to --query.max-memory.

      # Lag alone is no fault: a backfill causes it, and so does a budget that has no room left.
      - alert: PromgridGridsBehind
        expr: |
          promgrid_grid_lag_seconds > 3600
            and min_over_time(promgrid_grid_builds_pending[30m]) > 0
            and increase(promgrid_grid_builds_total[30m]) == 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: Grids on {{ $labels.instance }} are {{ $value | humanizeDuration }} behind, and none is being finished.
          description: Answers stay right, but more of them come from raw samples.

      - alert: PromgridReloadFailed
        expr: promgrid_config_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} still runs on its old configuration."
          description: Run promgrid check config for the line and the cause.

  - name: promgrid-capacity
    rules:
      - alert: PromgridDiskAlmostFull
        expr: promgrid_store_disk_free_bytes / promgrid_store_disk_size_bytes < 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The disk of {{ $labels.instance }} has {{ $value | humanizePercentage }} left.
          description: On a full disk, writes get 503 until there is room again.

      - alert: PromgridDiskFillingUp
        expr: |
          promgrid_store_disk_free_bytes / promgrid_store_disk_size_bytes < 0.2
            and predict_linear(promgrid_store_disk_free_bytes[6h], 4 * 86400) < 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The disk of {{ $labels.instance }} has {{ $value | humanizePercentage }} left, and will be full within four days.
          description: Enlarge it, set a retention, or drop the metrics that the page's Usage view shows as never queried.

      - alert: PromgridNearSeriesLimit
        expr: promgrid_store_active_series / promgrid_store_active_series_limit > 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of its series limit."
          description: At the limit, growing metrics get no new series. The page's Cardinality view shows which they are.

      - alert: PromgridRetentionWillDelete
        expr: promgrid_store_retention_grace_seconds > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} hides samples, and will delete them in {{ $value | humanizeDuration }}."
          description: The log names the setting or the jump of the clock. Undoing it before then brings them back.

  - name: promgrid-bucket
    rules:
      - alert: PromgridLeaseLost
        expr: promgrid_bucket_lease_held == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not hold its bucket's lease."
          description: The bucket is out of reach, or another server has taken over.

      - alert: PromgridBucketBehind
        expr: time() - promgrid_bucket_shipped_timestamp_seconds > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has not brought its bucket up to date for over five minutes."
          description: What was written since then would be lost with its disk.

  - name: promgrid-rules
    rules:
      - alert: PromgridRulesFailing
        expr: increase(promgrid_rule_evaluation_failures_total[5m]) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: Rules of {{ $labels.rule_group }} fail on {{ $labels.instance }}.
          description: The page's Rules view shows each error.

      - alert: PromgridRulesMissed
        expr: increase(promgrid_rule_group_iterations_missed_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.rule_group }} on {{ $labels.instance }} takes longer than its interval."

      - alert: PromgridRulesBehind
        expr: promgrid_rule_group_behind == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.rule_group }} on {{ $labels.instance }} is waiting for senders, or catching up."

      - alert: PromgridNotificationsFailing
        expr: increase(promgrid_notifications_errors_total[5m]) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot deliver alerts to {{ $labels.alertmanager }}."

      - alert: PromgridNotificationsDropped
        expr: increase(promgrid_notifications_dropped_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has dropped alerts for {{ $labels.alertmanager }}."

  - name: promgrid-tenants
    rules:
      - alert: PromgridTenantNearSeriesLimit
        expr: promgrid_tenant_active_series / promgrid_tenant_active_series_limit > 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The tenant {{ $labels.tenant }} is at {{ $value | humanizePercentage }} of its series limit on {{ $labels.instance }}.

      - alert: PromgridTenantSeriesRefused
        expr: increase(promgrid_tenant_refused_series_total[5m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refuses new series of the tenant {{ $labels.tenant }}."

      - alert: PromgridTenantQueriesQueued
        expr: promgrid_tenant_queries_waiting > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Queries of the tenant {{ $labels.tenant }} wait for its query_concurrency on {{ $labels.instance }}.

      - alert: PromgridTenantQueriesFailing
        expr: |
          rate(promgrid_tenant_query_failures_total[5m])
            / rate(promgrid_tenant_queries_total[5m]) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the queries of the tenant {{ $labels.tenant }} fail on {{ $labels.instance }}."

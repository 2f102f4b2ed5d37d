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

      - alert: PromgridGridsBehind
        expr: promgrid_grid_lag_seconds > 3600
        for: 30m
        labels: { severity: info }
        annotations:
          summary: Grids on {{ $labels.instance }} are {{ $value | humanizeDuration }} behind.
          description: Answers stay right, but more of them come from raw samples.

      - alert: PromgridReloadFailed
        expr: promgrid_config_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} still runs on its old configuration."
          description: Run promgrid check config for the line and the cause.

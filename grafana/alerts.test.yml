# For `promtool test rules` and `promgrid test rules`. Each case has instances that must fire, and
# instances that come close and must not.
rule_files: [alerts.yml]
evaluation_interval: 5m

tests:
  - name: only a builder that is stuck makes grids late
    interval: 1m
    input_series:
      - { series: 'promgrid_grid_lag_seconds{instance="stuck"}', values: 7200x90 }
      - { series: 'promgrid_grid_builds_pending{instance="stuck"}', values: 1x90 }
      - { series: 'promgrid_grid_builds_total{instance="stuck"}', values: 5x90 }
      - { series: 'promgrid_grid_lag_seconds{instance="catching-up"}', values: 2592000-3600x90 }
      - { series: 'promgrid_grid_builds_pending{instance="catching-up"}', values: 9x90 }
      - { series: 'promgrid_grid_builds_total{instance="catching-up"}', values: 0+2x90 }
      - { series: 'promgrid_grid_lag_seconds{instance="backfilled"}', values: 2592000x90 }
      - { series: 'promgrid_grid_builds_pending{instance="backfilled"}', values: 9x5 0x85 }
      - { series: 'promgrid_grid_builds_total{instance="backfilled"}', values: 0+2x5 10x85 }
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - { labels: '{alertname="PromgridGridsBehind", instance="stuck"}', value: 1 }

  - name: disks and the series limit
    interval: 1m
    input_series:
      - { series: 'promgrid_store_disk_size_bytes{instance="full"}', values: 1000x90 }
      - { series: 'promgrid_store_disk_free_bytes{instance="full"}', values: 40x90 }
      - { series: 'promgrid_store_disk_size_bytes{instance="filling"}', values: 1000x90 }
      - { series: 'promgrid_store_disk_free_bytes{instance="filling"}', values: 190-1x90 }
      - { series: 'promgrid_store_disk_size_bytes{instance="steady"}', values: 1000x90 }
      - { series: 'promgrid_store_disk_free_bytes{instance="steady"}', values: 100x90 }
      - { series: 'promgrid_store_active_series{instance="crowded"}', values: 95x90 }
      - { series: 'promgrid_store_active_series_limit{instance="crowded"}', values: 100x90 }
      - { series: 'promgrid_store_active_series{instance="steady"}', values: 85x90 }
      - { series: 'promgrid_store_active_series_limit{instance="steady"}', values: 100x90 }
      - { series: 'promgrid_store_retention_grace_seconds{instance="hiding"}', values: 86400-60x90 }
      - { series: 'promgrid_store_retention_grace_seconds{instance="steady"}', values: 0x90 }
    promql_expr_test:
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - { labels: '{alertname="PromgridDiskAlmostFull", instance="full"}', value: 1 }
          - { labels: '{alertname="PromgridDiskFillingUp", instance="filling"}', value: 1 }
          - { labels: '{alertname="PromgridNearSeriesLimit", instance="crowded"}', value: 1 }
          - { labels: '{alertname="PromgridRetentionWillDelete", instance="hiding"}', value: 1 }

  - name: the bucket
    interval: 1m
    input_series:
      - { series: 'promgrid_bucket_lease_held{instance="cut-off"}', values: 1x10 0x30 }
      - { series: 'promgrid_bucket_shipped_timestamp_seconds{instance="cut-off"}', values: 0+60x10 600x30 }
      - { series: 'promgrid_bucket_lease_held{instance="well"}', values: 1x39 0 }
      - { series: 'promgrid_bucket_shipped_timestamp_seconds{instance="well"}', values: 0+60x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="PromgridLeaseLost", instance="cut-off"}', value: 1 }
          - { labels: '{alertname="PromgridBucketBehind", instance="cut-off"}', value: 1 }

  - name: rules and notifications
    interval: 1m
    input_series:
      - { series: 'promgrid_rule_evaluation_failures_total{instance="ill"}', values: 0+1x40 }
      - { series: 'promgrid_rule_evaluation_failures_total{instance="once"}', values: 0x37 1x2 }
      - { series: 'promgrid_rule_group_iterations_missed_total{instance="ill"}', values: 0+1x40 }
      - { series: 'promgrid_rule_group_behind{instance="ill"}', values: 1x40 }
      - { series: 'promgrid_rule_group_behind{instance="once"}', values: 0x30 1x9 }
      - { series: 'promgrid_notifications_errors_total{instance="ill"}', values: 0+1x40 }
      - { series: 'promgrid_notifications_dropped_total{instance="ill"}', values: 0x37 1x2 }
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="PromgridRulesFailing", instance="ill"}', value: 1 }
          - { labels: '{alertname="PromgridRulesMissed", instance="ill"}', value: 1 }
          - { labels: '{alertname="PromgridRulesBehind", instance="ill"}', value: 1 }
          - { labels: '{alertname="PromgridNotificationsFailing", instance="ill"}', value: 1 }
          - { labels: '{alertname="PromgridNotificationsDropped", instance="ill"}', value: 1 }

  - name: tenants
    interval: 1m
    input_series:
      - { series: 'promgrid_tenant_active_series{instance="busy"}', values: 95x40 }
      - { series: 'promgrid_tenant_active_series_limit{instance="busy"}', values: 100x40 }
      - { series: 'promgrid_tenant_active_series{instance="unlimited"}', values: 95x40 }
      - { series: 'promgrid_tenant_refused_series_total{instance="busy"}', values: 0+1x40 }
      - { series: 'promgrid_tenant_queries_waiting{instance="busy"}', values: 2x40 }
      - { series: 'promgrid_tenant_queries_total{instance="busy"}', values: 0+100x40 }
      - { series: 'promgrid_tenant_query_failures_total{instance="busy"}', values: 0+11x40 }
      - { series: 'promgrid_tenant_queries_total{instance="unlimited"}', values: 0+100x40 }
      - { series: 'promgrid_tenant_query_failures_total{instance="unlimited"}', values: 0+9x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="PromgridTenantNearSeriesLimit", instance="busy"}', value: 1 }
          - { labels: '{alertname="PromgridTenantSeriesRefused", instance="busy"}', value: 1 }
          - { labels: '{alertname="PromgridTenantQueriesQueued", instance="busy"}', value: 1 }
          - { labels: '{alertname="PromgridTenantQueriesFailing", instance="busy"}', value: 1 }

rule_files: [semantics.rules.yml]
group_eval_order: [recording, late, alerting]
tests:
  - name: recording
    input_series:
      - {series: 'jobs{job="a", instance="1"}', values: 1 2 3 stale _ 5}
      - {series: latency, values: '{{count:2 sum:3 buckets:[2]}}x2'}
    promql_expr_test:
      # A rule's label beats its group's, and an empty one removes it.
      - expr: '{__name__=~"job:.+"}'
        eval_time: 1m
        exp_samples:
          - {labels: 'job:jobs:sum{job="a", team="a", tier="rule"}', value: 2}
          - {labels: 'job:jobs:doubled{job="a", tier="group"}', value: 4}
      # Series end with their input, without waiting for the lookback.
      - {expr: '{__name__=~"job:.+"}', eval_time: 3m}
      - expr: sum(rounds)
        eval_time: 4m
        exp_samples: [{value: 5}]
      - expr: histogram_sum(sum(latency:sum))
        eval_time: 1m
        exp_samples: [{value: 3}]
      # The round at 4m reads and writes at 2m.
      - expr: jobs:late + timestamp(jobs:late)
        eval_time: 2m30s
        exp_samples: [{value: 123}]

  - name: alerting
    input_series:
      - {series: 'jobs{job="a"}', values: 9 0 6 7 8 0 9 0 0 0 0}
    alert_rule_test:
      # The dip at 1m starts the wait again.
      - {alertname: Busy, eval_time: 3m}
      - alertname: Busy
        eval_time: 4m
        exp_alerts:
          - exp_labels: &busy {job: a, team: a, tier: rule, severity: ticket}
            exp_annotations: {jobs: "8"}
      - alertname: Busy
        eval_time: 5m
        exp_alerts: [{exp_labels: *busy, exp_annotations: {jobs: "8"}}]
      # The return at 6m starts `keep_firing_for` again.
      - alertname: Busy
        eval_time: 8m
        exp_alerts: [{exp_labels: *busy, exp_annotations: {jobs: "9"}}]
      - {alertname: Busy, eval_time: 9m}
    promql_expr_test:
      - expr: alerts:count
        eval_time: 3m
        exp_samples: [{labels: 'alerts:count{alertstate="pending"}', value: 1}]
      - expr: alerts:count
        eval_time: 4m
        exp_samples: [{labels: 'alerts:count{alertstate="firing"}', value: 1}]
      - expr: sum(ALERTS_FOR_STATE)
        eval_time: 8m
        exp_samples: [{value: 120}]
      - {expr: '{__name__=~"ALERTS.*"}', eval_time: 9m}

  - name: a label that follows the value makes another alert
    input_series:
      - {series: 'jobs{job="a"}', values: 9 9 200 200 200}
    alert_rule_test:
      - {alertname: Busy, eval_time: 3m}
      - alertname: Busy
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: a, team: a, tier: rule, severity: page}
            exp_annotations: {jobs: "200"}

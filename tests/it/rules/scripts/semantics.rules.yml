groups:
  - name: recording
    labels: {team: a, tier: group}
    rules:
      - record: job:jobs:sum
        expr: sum by (job) (jobs)
        labels: {tier: rule}
      - record: job:jobs:doubled
        expr: job:jobs:sum * 2
        labels: {team: ""}
      - record: rounds
        expr: (sum(rounds) or vector(0)) + 1
      - record: latency:sum
        expr: sum(latency)
  - name: late
    query_offset: 2m
    rules:
      - record: jobs:late
        expr: sum(jobs)
  - name: alerting
    rules:
      - alert: Busy
        expr: job:jobs:sum > 5
        for: 2m
        keep_firing_for: 2m
        labels: {severity: '{{ if gt $value 100.0 }}page{{ else }}ticket{{ end }}'}
        annotations: {jobs: '{{ $value }}'}
      - record: alerts:count
        expr: count by (alertstate) (ALERTS)

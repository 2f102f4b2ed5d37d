# A patch for kube-prometheus's Prometheus. In the Helm chart, the list goes under
# prometheus.prometheusSpec. Its two replicas need no setting: promgrid keeps one copy.
spec:
  remoteWrite:
    - url: http://promgrid.monitoring.svc:9490/api/v1/write
      authorization:
        credentials:
          name: promgrid-tokens
          key: write
      sendExemplars: true
      sendNativeHistograms: true

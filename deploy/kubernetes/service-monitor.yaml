# Has the Prometheus Operator scrape promgrid, as job="promgrid".
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: promgrid
  namespace: monitoring
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: promgrid
  endpoints:
    - port: http
      authorization:
        credentials:
          name: promgrid-tokens
          key: read

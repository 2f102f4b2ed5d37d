# Two views of one server. A panel moves between them with no change to its query.
apiVersion: 1

datasources:
  - name: promgrid
    uid: promgrid
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9490
    jsonData:
      httpMethod: POST
      prometheusType: Prometheus
      prometheusVersion: 3.0.0
      timeInterval: 15s
      manageAlerts: false

  - name: promgrid (1%)
    uid: promgrid-approximate
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9490
    jsonData:
      httpMethod: POST
      prometheusType: Prometheus
      prometheusVersion: 3.0.0
      timeInterval: 15s
      manageAlerts: false
      customQueryParameters: accuracy=0.01

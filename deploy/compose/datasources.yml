# As grafana/provisioning/datasources/promgrid.yml, with this network's address and password.
apiVersion: 1

datasources:
  - &exact
    name: promgrid
    uid: promgrid
    type: prometheus
    access: proxy
    url: http://promgrid:9490
    basicAuth: true
    basicAuthUser: admin
    secureJsonData:
      basicAuthPassword: $__file{/run/secrets/password}
    jsonData: &settings
      httpMethod: POST
      prometheusType: Prometheus
      prometheusVersion: 3.0.0
      timeInterval: 15s
      manageAlerts: false

  - <<: *exact
    name: promgrid (1%)
    uid: promgrid-approximate
    jsonData:
      <<: *settings
      customQueryParameters: accuracy=0.01

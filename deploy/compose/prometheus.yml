global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: promgrid
    static_configs:
      - targets: ["promgrid:9490"]
    basic_auth: &credentials
      username: admin
      password_file: /run/secrets/password
  - job_name: prometheus
    static_configs:
      - targets: ["localhost:9090"]

remote_write:
  - url: http://promgrid:9490/api/v1/write
    basic_auth: *credentials
    send_exemplars: true
    send_native_histograms: true

# promgrid, a Prometheus that writes to it, and Grafana. docs/deploy.md has the steps.
name: promgrid

services:
  promgrid:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    command: [--web.config.file=/etc/promgrid/web.yml]
    configs:
      - source: web
        target: /etc/promgrid/web.yml
    ports: ["127.0.0.1:9490:9490"]
    volumes: ["promgrid:/var/lib/promgrid"]
    # promgrid sizes its limits to this.
    mem_limit: 2g
    stop_grace_period: 5m
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    secrets: [password]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../grafana/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/password
    secrets: [password]
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./datasources.yml:/etc/grafana/provisioning/datasources/promgrid.yml:ro
      - ../../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../../grafana/dashboards/health.json:/var/lib/grafana/dashboards/promgrid/health.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

configs:
  web:
    content: |
      basic_auth_users:
        admin: "${PASSWORD_HASH:?set it to the bcrypt hash of PASSWORD}"

secrets:
  password:
    environment: PASSWORD

volumes:
  promgrid:
  prometheus:
  grafana:

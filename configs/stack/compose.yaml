# The monitor, Prometheus, Alertmanager and Grafana. docs/deploy.md says how to start them.
x-service: &service
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  monitor:
    <<: *service
    build: {context: ../.., dockerfile: configs/Dockerfile}
    init: true
    stop_grace_period: 60s
    ports: ["127.0.0.1:19731:19731"]
    secrets: [token]
    volumes:
      - ./monitor.yaml:/etc/omega-monitor/monitor.yaml:ro
      - state:/var/lib/omega-monitor
      - cache:/var/cache/omega-monitor

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --data.retention=8760h  # No shorter than repeat_interval.
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    secrets: [grafana_password]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/omega.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/omega.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/omega.json:ro
      - grafana:/var/lib/grafana

secrets:
  token: {file: ./secrets/token}
  grafana_password: {file: ./secrets/grafana_password}

volumes: {state: {}, cache: {}, prometheus: {}, alertmanager: {}, grafana: {}}

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: omega-monitor  # The rules and the dashboard rely on this name.
    authorization:  # Leave this out if the monitor has no token.
      credentials_file: /run/secrets/token
    static_configs:
      - targets: [monitor:19731]

apiVersion: 1
providers:
  - name: omega-monitor
    type: file
    options: {path: /etc/grafana/dashboards}

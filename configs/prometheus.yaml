# Streams from a Prometheus server. docs/sources.md explains each setting.
# Try one on the past with: omega-monitor scan --config configs/prometheus.yaml --stream hosts --from 14d
state_dir: state

streams:
  # A stream for each machine that runs node-exporter. The reference is fetched from history.
  hosts:
    source:
      type: prometheus
      url: http://127.0.0.1:9090
      preset: node-exporter
      step: 15s  # The scrape interval.
      # token: {file: prometheus.token}
    reference: {duration: 7d}

  chiller:
    source:
      type: prometheus
      url: http://127.0.0.1:9090
      queries:
        power: chiller_power_watts
        flow: rate(chiller_water_litres_total[1m])
        "temperature_{probe}": chiller_temperature_celsius
    reference: {duration: 1d}

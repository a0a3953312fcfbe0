# The monitor, as compose.yaml runs it.
listen: 0.0.0.0:19731
token: {file: /run/secrets/token}
state_dir: /var/lib/omega-monitor
external_url: http://127.0.0.1:19731

# Alertmanager alone tells people. A second destination that did so would page them twice.
destinations:
  alertmanager:
    type: alertmanager
    urls: [http://alertmanager:9093]

streams:
  pump:
    source: {type: http}
    reference: {rows: 5000}
    labels: {site: north}

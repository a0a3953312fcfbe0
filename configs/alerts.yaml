# Alerts without Prometheus: one destination for people, and a record. See docs/alerts.md.
# Try them with: omega-monitor notify --test configs/alerts.yaml
external_url: http://127.0.0.1:19731  # What the link in an alert begins with.

destinations:
  people:
    type: apprise
    # Such as mailtos://USER:PASSWORD@example.org?smtp=mail.example.org&to=shift@example.org,
    # or the webhook address that Slack or a Teams workflow gave you.
    url: {env: OMEGA_NOTIFY_URL}
  record:
    type: file
    path: alerts.jsonl

streams:
  pumps:
    source: {type: http, split: pump}
    reference: {duration: 1d}
    labels: {site: north, team: maintenance}
    # One false alert a month from all twenty together.
    false_alarm_every: 30d
    budget_shared_by: 20
    max_streams: 20

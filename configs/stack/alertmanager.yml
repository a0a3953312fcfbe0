route:
  receiver: people
  # One message when an incident begins, and one when it ends.
  group_by: ["..."]
  group_wait: 10s  # Keep this below the monitor's `resend`, which is 1m.
  group_interval: 1m
  repeat_interval: 365d  # Shorten this for reminders.

# The alerts of a dead monitor expire, which must not be announced as a recovery.
inhibit_rules:
  - source_matchers: [alertname="OmegaMonitorDown"]
    target_matchers: ['alertname=~"Omega(Anomaly|Sensor|Stale)"']

receivers:
  # Until this is filled in, alerts show on Alertmanager's own page and nowhere else.
  - name: people
    # email_configs:
    #   - to: shift@example.org
    #     from: monitor@example.org
    #     smarthost: mail.example.org:587
    #     send_resolved: true

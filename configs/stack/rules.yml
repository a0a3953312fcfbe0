# What the monitor cannot be trusted to say of itself. It sends anomaly, sensor and stale alerts
# to Alertmanager on its own, so a rule on omega_alert_firing would page twice.
groups:
  - name: omega-monitor
    rules:
      - alert: OmegaMonitorDown
        expr: up{job="omega-monitor"} == 0 or absent(up{job="omega-monitor"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The monitor does not answer, so nothing is watched."}

      - alert: OmegaStateUnwritable
        expr: omega_state_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The monitor refuses data. Is its disk full?"}

      - alert: OmegaStreamFailed
        # A stream that is retried, and fails again, is one incident.
        expr: avg_over_time(omega_stream_state{state="failed"}[10m]) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.stream }} has failed, and is not watched."}

      - alert: OmegaFallingBehind
        expr: |
          omega_backlog_rows > 1000
          unless ignoring (state) max_over_time(omega_stream_state{state="failed"}[10m]) == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Rows of {{ $labels.stream }} come faster than they are scored."}

      - alert: OmegaReloadFailed
        expr: omega_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The configuration is bad; the old one runs until a restart."}

      - alert: OmegaDestinationFailing
        expr: omega_destination_up == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Alerts do not reach {{ $labels.destination }}."}

      - alert: OmegaNotificationsDropped
        expr: increase(omega_notifications_dropped_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "Alerts for {{ $labels.destination }} were lost to a full queue."}

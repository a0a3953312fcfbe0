# promtool test rules rules_test.yml
rule_files: [rules.yml]

tests:
  - name: a restart and an anomaly page nobody from here
    interval: 1m
    input_series:
      - {series: 'up{job="omega-monitor"}', values: 1 0 1x30}
      - {series: 'omega_alert_firing{stream="pump",kind="anomaly"}', values: 1x30}
      - {series: 'omega_stream_state{stream="pump",state="failed"}', values: 0x5 1 0x25}
      - {series: 'omega_backlog_rows{stream="pump"}', values: 9000x10 0 9000x10 0x9}
      - {series: 'omega_destination_up{destination="mail"}', values: 1 0 0 1x30}
      - {series: 'omega_notifications_dropped_total{destination="mail"}', values: 3x30}
      - {series: omega_state_writable, values: 1x30}
      - {series: omega_config_last_reload_successful, values: 1 0 1x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: a dead monitor
    interval: 1m
    input_series:
      - {series: 'up{job="omega-monitor"}', values: 1 0x5}
    alert_rule_test: &down
      - alertname: OmegaMonitorDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: omega-monitor}
            exp_annotations: {summary: "The monitor does not answer, so nothing is watched."}

  - name: a monitor that is not even scraped
    interval: 1m
    alert_rule_test: *down

  - name: each trouble raises one alert, and a failed stream is not also behind
    interval: 1m
    input_series:
      - {series: 'up{job="omega-monitor"}', values: 1x20}
      - {series: omega_state_writable, values: 0x20}
      - {series: omega_config_last_reload_successful, values: 0x20}
      - {series: 'omega_stream_state{stream="pump",state="failed"}', values: 1x17 0 1 1}
      - {series: 'omega_backlog_rows{stream="pump"}', values: 9000x20}
      - {series: 'omega_stream_state{stream="fan",state="failed"}', values: 0x20}
      - {series: 'omega_backlog_rows{stream="fan"}', values: 9000x20}
      - {series: 'omega_destination_up{destination="mail"}', values: 0x20}
      - {series: 'omega_notifications_dropped_total{destination="mail"}', values: 0x10 1x10}
    promql_expr_test:
      - expr: count by (alertname, stream) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="OmegaStateUnwritable"}', value: 1}
          - {labels: '{alertname="OmegaReloadFailed"}', value: 1}
          - {labels: '{alertname="OmegaStreamFailed",stream="pump"}', value: 1}
          - {labels: '{alertname="OmegaFallingBehind",stream="fan"}', value: 1}
          - {labels: '{alertname="OmegaDestinationFailing"}', value: 1}
          - {labels: '{alertname="OmegaNotificationsDropped"}', value: 1}

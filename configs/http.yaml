# Streams that take their rows over HTTP. docs/api.md describes the requests.
listen: 127.0.0.1:19731
state_dir: state

streams:
  # curl -d '[{"time": "2027-01-05T08:00:00Z", "flow": 41.5, "current": 12.1}]' \
  #   http://127.0.0.1:19731/api/v1/streams/pump/rows
  pump:
    source: {type: http}
    reference: {rows: 5000}  # The first 5,000 rows are normal. Or {file: normal.csv}.
    false_alarm_every: 30d

  # One stream for each value of the tag `motor`. For Telegraf:
  #   [[outputs.influxdb_v2]]
  #     urls = ["http://127.0.0.1:19731"]
  #     bucket = "motors"
  motors:
    source: {type: http, split: motor}
    reference: {duration: 1d}
    max_streams: 50
    retire_after: 14d

# Reads delimited text or JSON Lines from a pipe:
#   your-logger | omega-monitor run configs/stdin.yaml
listen: 127.0.0.1:19731
state_dir: state
streams:
  rig:
    source: {type: stdin}
    reference: {rows: 5000}

# Follows a logger's file as it grows. docs/files.md explains each setting.
listen: 127.0.0.1:19731
state_dir: state
streams:
  pump:
    source:
      type: file
      path: pump.csv  # Awaited if it is not there yet. Rotation and truncation are handled.
      follow: true  # Without this, the file is read once.
      # rate: 100  # Rows a second, to replay a recording at a pace.
    timezone: Europe/Berlin  # For times written without an offset.
    ignore: [label, "setpoint*"]
    missing: [-9999]
    reference: {rows: 5000}  # The first rows are normal.

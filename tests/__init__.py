"""A regular package, or the stray `tests` that influxdb-client installs would shadow it."""

# Streams from Kafka: pip install '.[kafka]'. docs/sources.md explains each setting.
state_dir: state

streams:
  # Records such as {"time": "2027-01-05T08:00:00Z", "pump": "p07", "flow": 41.5, "current": 12.1}.
  pumps:
    source:
      type: kafka
      brokers: ["127.0.0.1:9092"]
      topics: [pump-readings]
      split: pump  # A key or tag in the value. Where there is none, the record's key.
      # username: monitor
      # password: {file: kafka.password}
      # mechanism: SCRAM-SHA-512
      # tls: {ca: plant-ca.pem}
    reference: {duration: 1d}

# Streams from an MQTT broker. docs/sources.md explains each setting.
# See what they would be with: omega-monitor check --live configs/mqtt.yaml
state_dir: state

streams:
  # One value a topic, such as 41.5 on plant/p07/flow. Each pump gets a stream of its own.
  pumps:
    source:
      type: mqtt
      url: mqtt://127.0.0.1:1883
      topics: ["plant/{pump}/+"]
      # With a login and TLS, the url begins with mqtts://.
      # username: monitor
      # password: {env: MQTT_PASSWORD}
      # tls: {ca: plant-ca.pem}
    ignore: [uptime, "*_total"]
    reference: {duration: 1d}

  # A gateway's JSON, such as {"values": [{"id": "Boiler.Temp", "v": 81.2, "t": 1799136000000}]}.
  boiler:
    source: {type: mqtt, url: "mqtt://127.0.0.1:1883", topics: [gateway/boiler]}
    reference: {duration: 1d}

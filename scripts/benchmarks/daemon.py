"""One durable daemon, fed as fast as it will go."""

import io
import logging
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from paho.mqtt import client as paho

from benchmarks.feeds import REFERENCE, engine_seconds, table
from benchmarks.live import post, running, settled
from benchmarks.measure import Row, cpu, within
from tests.feeds.test_mqtt import mosquitto, publish
from tests.servers import Server

ROWS, BATCH = 300_000, 2000
FORMATS = {
    "application/json": ("JSON", pl.DataFrame.write_json, pl.read_json),
    "text/csv": ("CSV", pl.DataFrame.write_csv, pl.read_csv),
}
MQTT_ROWS = 5000
# It complains at the end of every `publish`.
logging.getLogger("paho").setLevel(logging.CRITICAL)


def rows() -> Iterator[Row]:
    for channels in (8, 32):
        data = table(REFERENCE + ROWS, channels)
        yield from (_http(data, kind) for kind in FORMATS)
    yield _mqtt("a number", "{value}")
    yield _mqtt("JSON with a time", '{{"value": {value}, "ts": {time}}}')


def _http(data: pl.DataFrame, kind: str) -> Row:
    name, write, read = FORMATS[kind]
    bodies = [write(part).encode() for part in data.iter_slices(BATCH)]
    first, *bodies = bodies[REFERENCE // BATCH - 1 :]

    def served() -> float:
        with running(data, {"source": {"type": "http"}}) as server:
            post(server, first, kind)
            start = settled(server)
            for body in bodies:
                post(server, body, kind)
            return settled(server) - start

    def bare() -> float:
        parsing = cpu(lambda: [len(read(io.BytesIO(body))) for body in bodies], 2)
        return parsing + engine_seconds(data, BATCH)

    ours, floor = map(min, zip(*[(served(), bare()) for _ in range(3)], strict=True))
    path = f"Daemon, HTTP, {ROWS:,} × {data.width - 1} as {name}, {BATCH:,} rows a request"
    return within(path, ours, "Polars plus engine", floor, 1.5)


def _mqtt(name: str, payload: str) -> Row:
    data = table(REFERENCE + MQTT_ROWS, 8)
    cells = data.with_columns(pl.col("time").dt.epoch("s")).unpivot(index="time")
    messages = [
        (f"plant/{channel}", payload.format(value=value, time=stamp))
        for stamp, channel, value in cells.sort("time").tail(8 * MQTT_ROWS).iter_rows()
    ]
    with TemporaryDirectory() as folder, mosquitto(Path(folder)) as broker:
        source = {"type": "mqtt", "url": f"mqtt://127.0.0.1:{broker.port}", "topics": ["plant/+"]}
        with running(data, {"source": source, "interval": "1s"}) as server:
            server.wait_for(lambda: server.metric("omega_source_up"))
            publish(broker, messages[:800])
            start, messages = settled(server), messages[800:]
            # Both subscribers find the messages waiting, so that the publisher sets no pace.
            server.process.send_signal(signal.SIGSTOP)
            try:
                bare = _bare_seconds(broker, [*messages, ("plant/end", "{")])
            finally:
                server.process.send_signal(signal.SIGCONT)
            server.wait_for(lambda: "1 rejected" in server.log)  # That last message.
            ours = settled(server) - start
    rates = [f"{len(messages) / seconds:,.0f} a second" for seconds in (ours, bare)]
    against = f"{bare / ours:.0%} of bare paho ({rates[1]})"
    return Row(f"Daemon, MQTT, each message {name}", rates[0], against, "50%", bare / ours >= 0.5)


def _bare_seconds(broker: Server, messages: list[tuple[str, str]]) -> float:
    """Publish, then time a subscriber that only collects the messages."""
    client, heard = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5), []
    client.on_message = lambda _, __, message: heard.append(message.payload)
    client.on_subscribe = lambda *_: publish(broker, messages)
    client.on_connect = lambda *_: client.subscribe("plant/+", 1)
    client.connect("127.0.0.1", broker.port)
    while not heard:
        client.loop()
    start = time.process_time()
    while len(heard) < len(messages):
        client.loop()
    client.disconnect()
    return time.process_time() - start

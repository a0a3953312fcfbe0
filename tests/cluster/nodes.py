"""A real Ray cluster on this machine. It starts only under scripts/isolate."""

import os
import socket
from contextlib import contextmanager
from pathlib import Path


def isolated():
    return (
        [name for _, name in socket.if_nameindex()] == ["lo"]
        and os.environ.get("RAY_USAGE_STATS_ENABLED") == "0"
        and (Path.home() / "ray_bootstrap_config.yaml").exists()
    )


@contextmanager
def cluster():
    """A head without CPUs, and two nodes with one each."""
    if not isolated():
        raise SystemExit("Ray calls out to other hosts: run this under scripts/isolate")
    from ray.cluster_utils import Cluster

    nodes = Cluster()
    try:
        nodes.add_node(node_ip_address="127.0.0.1", include_dashboard=False, num_cpus=0)
        for _ in range(2):
            add_node(nodes)
        yield nodes
    finally:
        nodes.shutdown()


def add_node(nodes):
    nodes.add_node(node_ip_address="127.0.0.1")


def kill_node(nodes, worker):
    """Kill the node of a worker, which is a record from /api/v1/workers."""
    (node,) = (node for node in nodes.worker_nodes if node.node_id == worker["node"])
    nodes.remove_node(node, allow_graceful=False)


def on_ray(server, nodes, workers=2):
    server.argv[server.argv.index("run") + 2 :] = ["--ray", nodes.address, f"--workers={workers}"]
    return server

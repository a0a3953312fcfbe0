"""Joining a cluster that the user runs, and running plain tasks on it."""

import logging
import re
import signal
import socket
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from monitor.errors import InputError

T = TypeVar("T")
# A task leaves a little of its CPU, so that a node with only one has room for workers too.
TASK_CPUS, WORKER_CPUS = 0.9, 0.01
CONNECT_SECONDS = 5


def attach(address: str) -> None:
    # Given some other words, Ray would start a cluster of its own.
    parts = re.fullmatch(r"\[?([\w.:-]+?)\]?:(\d{1,5})", address)
    if not parts or int(parts[2]) > 65535:
        raise InputError(f"--ray takes the HOST:PORT of a Ray cluster's head, not {address!r}")
    try:
        # Ray would keep trying for minutes.
        socket.create_connection((parts[1], int(parts[2])), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"--ray {address}: cannot connect: {error}") from None
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray: in a clone, pip install '.[ray]'") from None
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(f"--ray {address}: {error}") from None
    signal.signal(signal.SIGTERM, handler)
    if not ray.cluster_resources().get("CPU"):
        raise InputError(f"--ray {address}: the cluster has no node with a CPU")


def spread(work: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """Like `map`, in parallel. Ray runs an item again if its node dies."""
    import ray

    task = ray.remote(num_cpus=TASK_CPUS)(work)
    for result in [task.remote(item) for item in items]:
        try:
            yield ray.get(result)
        except ray.exceptions.RayError as error:
            raise OSError(f"the cluster failed: {last_line(error)}") from None


def last_line(error: Exception) -> str:
    """Ray's messages hold whole tracebacks."""
    return str(error).strip().rpartition("\n")[2]

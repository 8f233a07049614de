"""Joins a Ray cluster, or starts one that stays on this host."""

import contextlib
import logging
import os
import signal
import socket
from collections.abc import Iterator
from importlib.util import find_spec
from urllib.parse import urlsplit

from goldenstore.errors import ClusterError, UsageError

_CONNECT_SECONDS = 10

# Read when Ray is imported. Despite its name the second holds on Linux too, where it binds a node to loopback and
# keeps it from finding its own address by way of a public one.
LOOPBACK_VARIABLES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """Holds a connection to Ray. `address` is `local` for a new cluster on this host, `auto`, or `HOST:PORT`."""
    if find_spec("ray") is None:
        raise UsageError("--ray needs Ray: pip install '.[ray]'")
    if address == "auto":
        # Ray would read this variable itself. Reading it here lets the address be checked first.
        address = os.environ.get("RAY_ADDRESS") or address
    if address == "local":
        os.environ.update(LOOPBACK_VARIABLES)
    elif address != "auto":
        _require_listener(address)
    # By default a task that Ray kills for a node's lack of memory is run again without end.
    os.environ.setdefault("RAY_task_oom_retries", "3")
    import ray

    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        _initialise(address)
        signal.signal(signal.SIGTERM, on_termination)  # Ray's own handler would exit without a report.
        yield
    finally:
        ray.shutdown()


def without_api_server() -> contextlib.AbstractContextManager[object]:
    """Keeps Ray from starting its API server, which tasks do not need.

    That server asks the clouds' metadata services where it runs, even with the dashboard and usage statistics turned
    off, and Ray has no setting to prevent it.
    """
    from unittest import mock

    return mock.patch("ray._private.node.Node.start_api_server")


def _initialise(address: str) -> None:
    import ray

    try:
        if address == "local":
            with without_api_server():  # A TPU, if Ray looked for one, would be described by a metadata service too.
                ray.init("local", include_dashboard=False, resources={"TPU": 0}, logging_level=logging.ERROR)
        else:
            ray.init(address, logging_level=logging.ERROR)
    except Exception as error:  # For a node that does not start, Ray raises the base class itself.
        remedy = (
            "" if address == "local" else " Run golden on one of the cluster's nodes, with the same Ray and Python."
        )
        raise ClusterError(f"--ray {address}: {str(error).rstrip('.')}.{remedy}") from error


def _require_listener(address: str) -> None:
    """Fails quickly if nothing listens at the address, where Ray would keep trying for minutes."""
    if address.startswith("ray://"):
        raise UsageError(
            "--ray does not go through Ray Client (ray://). Run golden on a node of the cluster with --ray auto, "
            "or send that command there with `ray job submit`."
        )
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
        if not host or not port:
            raise ValueError(address)
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except ValueError:
        raise UsageError(f"--ray '{address}' should be local, auto or HOST:PORT") from None
    except OSError as error:
        raise ClusterError(
            f"--ray {address}: nothing answers there ({error.strerror or error}). "
            "Give the address that `ray start --head` printed, or --ray local."
        ) from error

"""Start Ray on this machine, or join a cluster."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from unittest import mock
from urllib.parse import urlsplit

from ..errors import FluxError, optional_import

_LOCAL_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, the switch for loopback on every system
    "RAY_USAGE_STATS_ENABLED": "0",
}
_OBJECT_STORE_BYTES = 200 << 20  # only small messages pass through it; by default it takes a third of the memory
_CONNECT_SECONDS = 10


def _start(ray: ModuleType, session: ExitStack) -> None:
    """A Ray of our own, which listens on loopback and talks to nobody. No public setting goes that far."""
    session.enter_context(mock.patch.dict(os.environ, _LOCAL_ENVIRONMENT))
    session.enter_context(mock.patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False))  # read on import
    # With the dashboard and the statistics off, Ray still starts the dashboard's process, and that asks the clouds'
    # metadata services where it is running.
    with mock.patch.object(ray._private.node.Node, "start_api_server"):
        ray.init("local", include_dashboard=False, object_store_memory=_OBJECT_STORE_BYTES, logging_level="error")


def _join(ray: ModuleType, address: str) -> None:
    try:
        if address != "auto":  # Ray itself would try a wrong address for many minutes
            place = urlsplit(address if "://" in address else f"//{address}")
            if not place.hostname or not place.port:
                raise ValueError("it is not HOST:PORT")
            socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS).close()
        ray.init(address, logging_level="error")
    except (OSError, ValueError, RuntimeError, ImportError, ray.exceptions.RayError) as error:
        raise FluxError(f"Cannot join Ray at {address} ({error}). Give what `ray start` printed.") from error


@contextmanager
def ray_session(address: str | None) -> Iterator[ModuleType]:
    """Ray, connected. A connection that the caller has made already is used, and left open."""
    ray = optional_import("ray", "A batch on several workers", "ray")
    with ExitStack() as session:
        if not ray.is_initialized():
            if address in (None, "", "local"):
                _start(ray, session)
            else:
                _join(ray, str(address))
            session.callback(ray.shutdown)
        yield ray

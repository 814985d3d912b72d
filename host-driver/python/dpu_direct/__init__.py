"""Calls the accelerators of a DPU-Direct node, on a card or simulated.

    with dpu_direct.connect() as node:
        node.kv_set(b"key", b"value")

`dpu run -- python program.py` runs that with a simulated node.
"""

from . import errors, requests, steps
from ._cache import KvItem
from ._native import VERSION as __version__
from ._native import Registration, SharedMemory
from ._regions import Place, Program, Region
from ._request import Request
from .connection import Connection, Options, connect
from .errors import Error
from .pool import NodeStatus, Pool, connect_pool
from .simulation import Simulation, simulate

__all__ = [
    "Connection",
    "Error",
    "KvItem",
    "NodeStatus",
    "Options",
    "Place",
    "Pool",
    "Program",
    "Region",
    "Registration",
    "Request",
    "SharedMemory",
    "Simulation",
    "__version__",
    "connect",
    "connect_pool",
    "errors",
    "requests",
    "simulate",
    "steps",
]

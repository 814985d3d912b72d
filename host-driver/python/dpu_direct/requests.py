"""Every kind of request, for `Connection.submit`. A connection has a method of each name too."""

from ._calls import (
    aes_ctr,
    aes_ctr_into,
    aes_gcm_decrypt,
    aes_gcm_encrypt,
    call,
    call_into,
    kv_delete,
    kv_get,
    kv_set,
)
from ._collectives import (
    all_gather,
    all_reduce,
    barrier,
    broadcast,
    merge,
    reduce,
    reduce_scatter,
)

__all__ = [
    "aes_ctr",
    "aes_ctr_into",
    "aes_gcm_decrypt",
    "aes_gcm_encrypt",
    "all_gather",
    "all_reduce",
    "barrier",
    "broadcast",
    "call",
    "call_into",
    "kv_delete",
    "kv_get",
    "kv_set",
    "merge",
    "reduce",
    "reduce_scatter",
]

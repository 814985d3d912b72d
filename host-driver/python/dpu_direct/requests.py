"""Every kind of request, for `Connection.submit`. A connection has a method of each name too."""

from ._cache import (
    kv_add,
    kv_compare_and_swap,
    kv_decrement,
    kv_delete,
    kv_flush,
    kv_get,
    kv_get_item,
    kv_increment,
    kv_replace,
    kv_set,
    kv_touch,
)
from ._calls import (
    aes_ctr,
    aes_ctr_into,
    aes_gcm_decrypt,
    aes_gcm_encrypt,
    call,
    call_into,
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
    "kv_add",
    "kv_compare_and_swap",
    "kv_decrement",
    "kv_delete",
    "kv_flush",
    "kv_get",
    "kv_get_item",
    "kv_increment",
    "kv_replace",
    "kv_set",
    "kv_touch",
    "merge",
    "reduce",
    "reduce_scatter",
]

"""The key-value cache."""

import asyncio
import time

import pytest

import dpu_direct.aio
from dpu_direct import errors, requests


def test_the_cache_tells_a_miss_from_an_empty_value(dpu_node):
    for value in [b"", b"short", b"long" * 200]:
        dpu_node.kv_set("schlüssel", value)
        assert dpu_node.kv_get("schlüssel".encode()) == value
    assert [dpu_node.kv_delete("schlüssel") for _ in range(2)] == [True, False]
    assert dpu_node.kv_get("schlüssel", ordered=False) is None


def test_a_store_keeps_to_its_condition(dpu_node):
    assert not dpu_node.kv_replace("door", "open")
    assert [dpu_node.kv_add("door", value, flags=7) for value in ["shut", "open"]] == [True, False]
    item = dpu_node.kv_get_item("door")
    assert (item.value, item.flags, item.lifetime) == (b"shut", 7, None)
    swaps = [dpu_node.kv_compare_and_swap("door", item.version, value) for value in ["a", "b"]]
    assert swaps == [True, False] and dpu_node.kv_get("door") == b"a"
    dpu_node.kv_flush()
    assert dpu_node.kv_get_item("door") is None


def test_counters_wrap_upwards_and_stop_downwards(dpu_node):
    assert dpu_node.kv_increment("count") is None
    dpu_node.kv_set("count", "41")
    assert dpu_node.kv_increment("count") == 42 and dpu_node.kv_get("count") == b"42"
    assert [dpu_node.kv_increment("count", 2**64 - 1), dpu_node.kv_decrement("count", 99)] == [
        41,
        0,
    ]
    dpu_node.kv_set("count", "many")
    with pytest.raises(errors.NotANumber):
        dpu_node.kv_increment("count")


def test_an_item_expires_unless_it_is_touched(dpu_node):
    for key in ["brief", "renewed"]:
        dpu_node.kv_set(key, "value", lifetime=3600)
    with pytest.raises(ValueError, match="None for ever"):
        dpu_node.kv_touch("brief", 0)
    assert dpu_node.kv_touch("brief", 0.05) and dpu_node.kv_touch("renewed", 60)
    end = dpu_node.simulated_time() + 0.05
    while dpu_node.simulated_time() < end:
        time.sleep(0.3)
    assert dpu_node.kv_get("brief") is None and not dpu_node.kv_touch("brief", None)
    assert 0 < dpu_node.kv_get_item("renewed").lifetime < 59.96


def test_many_keys_come_back_whatever_room_they_need(dpu_node):
    values = {f"key {n}": bytes([n]) * (4096 if n < 9 else n) for n in range(40)}
    for future in [dpu_node.submit(requests.kv_set(*pair)) for pair in values.items()]:
        future.result()
    keys = ["absent", *values, "key 0"]
    items = dpu_node.kv_get_many(keys)
    assert [item and item.value for item in items] == list(map(values.get, keys))
    assert asyncio.run(dpu_direct.aio.Connection(dpu_node).kv_get_many(keys)) == items
    assert dpu_node.kv_get_many([]) == []
    with pytest.raises(errors.BadKeyLength):
        dpu_node.kv_get_many(["key 0", ""])

"""Any accelerator, and AES against OpenSSL through `cryptography`."""

import array
import asyncio
import mmap
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import dpu_direct
import dpu_direct.aio
from dpu_direct import errors, requests

KEY, IV = bytes(range(32)), bytes(range(16))
DEFLATE = Path(__file__).parents[3] / "examples/deflate/node.toml"
FAULTS = [f"--{fault}=0.01" for fault in ["loss", "reorder", "duplicate", "corrupt"]]


def ctr(data):
    return Cipher(algorithms.AES(KEY), modes.CTR(IV)).encryptor().update(data)


@pytest.mark.dpu(flags=FAULTS)
def test_ctr_equals_openssl_under_all_faults(dpu_node):
    dpu_node.load_aes_key(KEY)
    for length in [0, 1, 16384, 16385, 500_001]:
        data, out = random.Random(length).randbytes(length), bytearray(length + 1)
        assert dpu_node.aes_ctr(IV, data) == ctr(data)
        assert dpu_node.aes_ctr_into(IV, data, out) == length
        assert out == ctr(data) + b"\0"


def test_gcm_equals_openssl_and_refuses_a_changed_message(dpu_node):
    dpu_node.load_aes_gcm_key(KEY)
    for data, header in [(b"", b""), (b"text" * 9000, b"header")]:
        sealed = dpu_node.aes_gcm_encrypt(IV[:12], data, header)
        assert sealed == AESGCM(KEY).encrypt(IV[:12], data, header)
        assert dpu_node.aes_gcm_decrypt(IV[:12], sealed, header) == data
        with pytest.raises(errors.BadTag):
            dpu_node.aes_gcm_decrypt(IV[:12], sealed, header + b"!")


def test_any_buffer_is_an_input(dpu_node):
    grid, mapped = np.arange(24, dtype=np.int16).reshape(4, 6), mmap.mmap(-1, 5)
    buffers = [bytearray(b"ab"), array.array("d", [1.5]), mapped, memoryview(b"abcdef")[::2]]
    for buffer in [*buffers, grid, grid.T, grid[::-1, 1], grid[:0], np.float32(2)]:
        assert dpu_node.call("echo", buffer) == memoryview(buffer).tobytes()
    # It could not be closed if a request still held it.
    mapped.close()


def test_registered_buffers_serve_many_requests(dpu_node):
    source, out = np.zeros(50_000, np.uint8), bytearray(50_000)
    with dpu_node.register_input(source), dpu_node.register_output(out):
        for fill in [1, 2]:
            source[:] = fill
            assert dpu_node.call_into("echo", source[fill:], out) == 50_000 - fill
            assert out.count(fill) == 50_000 - fill
    out.clear()


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (errors.UnknownAccelerator, "absent", lambda node: node.call("absent")),
        (errors.ArgumentsTooLong, "201", lambda node: node.call("echo", arguments=bytes(201))),
        (errors.NoKey, "key", lambda node: node.aes_ctr(IV, b"text")),
        (errors.Refused, "16", lambda node: node.load_aes_key(b"short")),
        (errors.Refused, "load_key", lambda node: node.control("aes", "absent")),
        (errors.BadKeyLength, "not 0", lambda node: node.kv_get(b"")),
        (errors.ValueTooLong, "100000", lambda node: node.kv_set(b"key", bytes(100_000))),
        (errors.NoGroup, "group", lambda node: node.barrier()),
        (ValueError, "16 bytes, not 3", lambda node: node.aes_ctr(b"abc", b"text")),
        (ValueError, "max_output", lambda node: node.call("echo", max_output=-1)),
        (TypeError, "str", lambda node: node.call("echo", "text")),
        (ValueError, "root", lambda node: node.broadcast(bytearray(1), -1)),
        (TypeError, "cannot hold", lambda node: node.all_reduce(np.ones(2), dtype=np.float32)),
        (TypeError, "objects", lambda node: node.call("echo", np.array([None]))),
        (TypeError, "requests", lambda node: node.submit(requests.kv_get)),
        (errors.Closed, "closed", lambda node: node.close() or node.load_aes_key(KEY)),
        (TypeError, "int", lambda node: node.kv_get(5)),
        (TypeError, "read-only", lambda node: node.call_into("echo", b"a", b"b")),
        (TypeError, "contiguous", lambda node: node.call_into("echo", b"a", np.zeros(9)[::2])),
    ],
)
def test_each_cause_has_its_exception(dpu_node, error, words, call):
    with pytest.raises(error, match=words):
        call(dpu_node)


def test_an_overflow_tells_the_length_also_in_another_process(dpu_node):
    with pytest.raises(errors.Overflow) as raised:
        dpu_node.call("echo", bytes(100), max_output=99)
    assert pickle.loads(pickle.dumps(raised.value)).needed == 100


@pytest.mark.dpu(DEFLATE)
def test_a_core_gets_its_arguments_and_reports_its_error(dpu_node):
    assert dpu_node.accelerators == ["deflate"]
    with pytest.raises(errors.CoreError) as raised:
        dpu_node.call("deflate", b"text", arguments=b"\x02")
    assert raised.value.code == 1


def test_a_control_call_carries_a_secret(dpu_node):
    dpu_node.control("aes", "load_key", usage="aes_ctr", key=KEY)
    assert dpu_node.aes_ctr(IV, b"text") == ctr(b"text")


def test_connecting_names_what_is_wrong(dpu_simulation, tmp_path):
    address, credentials = dpu_simulation.address, dpu_simulation.credentials
    for error, words, arguments, options in [
        (errors.BadOption, "dpu run", [], {}),
        (errors.BadOption, "1500", [address, credentials], {"mtu": 1500}),
        (errors.BadCredentials, "absent", [address, tmp_path / "absent"], {}),
        (errors.AgentUnreachable, "absent", [f"sim:{tmp_path}/absent", credentials], {}),
        (errors.BadOption, "twice", [f"{address},{address}", credentials], {}),
        (ValueError, "`dscp` cannot be 300", [], {"dscp": 300}),
        (TypeError, "no option `depth`", [], {"depth": 1}),
    ]:
        with pytest.raises(error, match=words):
            dpu_direct.connect(*arguments, **options)


def test_a_simulation_that_cannot_start_says_why(tmp_path):
    (tmp_path / "node.toml").write_text("colour = 1")
    with (
        pytest.raises(errors.SimulatorFailed, match="colour"),
        dpu_direct.simulate(tmp_path / "node.toml"),
    ):
        pytest.fail("it has started")


def test_submitted_requests_overlap(dpu_node):
    def span(work):
        start = dpu_node.simulated_time()
        assert work() == [b"%d" % number for number in range(100)]
        return dpu_node.simulated_time() - start

    batch = [requests.call("echo", b"%d" % number) for number in range(100)]
    one_by_one = span(lambda: [dpu_node.run(request) for request in batch])
    assert span(lambda: [it.result() for it in list(map(dpu_node.submit, batch))]) < one_by_one / 4
    assert isinstance(dpu_node.submit(requests.call("absent")).exception(), errors.RequestError)
    assert dpu_node.simulated_counters()["completions"] >= 200


def test_asyncio_has_the_same_calls(dpu_simulation):
    async def main():
        place = dpu_simulation.address, dpu_simulation.credentials
        async with await dpu_direct.aio.connect(*place) as node:
            await node.load_aes_key(KEY)
            keys = [f"async {number}" for number in range(50)]
            await asyncio.gather(*(node.kv_set(key, key) for key in keys))
            assert await asyncio.gather(*map(node.kv_get, keys)) == [it.encode() for it in keys]
            assert await node.aes_ctr(IV, b"text") == ctr(b"text")
            with pytest.raises(errors.UnknownAccelerator):
                await node.call("absent")

    asyncio.run(main())

"""Collectives against NumPy."""

import array
import os
import subprocess
from collections import Counter
from contextlib import ExitStack

import ml_dtypes
import numpy as np
import pytest

import dpu_direct
from dpu_direct import errors, requests

SIZE = 3
INTEGERS = [f"{sign}int{bits}" for sign in ["", "u"] for bits in [8, 16, 32, 64]]
FLOATS = [ml_dtypes.bfloat16, "float16", "float32", "float64"]


@pytest.fixture(scope="module")
def members():
    return []


@pytest.fixture
def group(dpu_simulation, members):
    """Has each member make the request for its rank, and gives their results or errors."""
    for rank in range(len(members), SIZE):
        members.append(dpu_simulation.connect())
        members[rank].join_group("numpy", rank, SIZE)

    def run(request_of):
        futures = [member.submit(request_of(rank)) for rank, member in enumerate(members)]
        return [future.exception() or future.result() for future in futures]

    return run


def inputs(dtype, shape=(6, 50)):
    # Small enough for every type to add them exactly.
    return np.random.default_rng(0).integers(0, 40, (SIZE, *shape)).astype(dtype)


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "bool", "complex64", "complex128", ">f4"])
def test_every_type_is_summed_in_place(group, dtype):
    values = inputs(dtype)
    expected = values.sum(axis=0).astype(dtype)
    group(lambda rank: requests.all_reduce(values[rank]))
    assert (values == expected).all()


@pytest.mark.parametrize(("op", "oracle"), [("min", np.min), ("max", np.max), ("average", np.mean)])
def test_each_operator_writes_out_and_keeps_the_input(group, op, oracle):
    values = inputs("float32")
    out = np.zeros_like(values)
    group(lambda rank: requests.all_reduce(values[rank], op, out=out[rank]))
    assert (out == oracle(values, axis=0)).all()
    assert (values == inputs("float32")).all()


@pytest.mark.parametrize("part", [np.s_[::2, ::-3], np.s_[0, 0, ...], np.s_[:0]])
def test_only_the_elements_of_a_view_change(group, part):
    values, expected = inputs("int32"), inputs("int32")
    total = values.sum(axis=0)[part]
    for own in expected:
        own[part] = total
    results = group(lambda rank: requests.all_reduce(values[rank][part]))
    assert (values == expected).all() and all(it.shape == total.shape for it in results)


def test_a_small_float_survives_beside_a_large_one(group):
    values = [array.array("f", [3e9, 0.25]) for _ in range(SIZE)]
    group(lambda rank: requests.all_reduce(values[rank], sparse=True))
    assert values == [array.array("f", [9e9, 0.75])] * SIZE


def test_the_other_collectives(group):
    values = inputs("int64")
    total = values.sum(axis=0)
    assert (np.array(group(lambda rank: requests.all_gather(values[rank]))) == values).all()
    pieces = group(lambda rank: requests.reduce_scatter(values[rank]))
    assert (np.concatenate(pieces) == total).all()

    group(lambda rank: requests.reduce(values[rank], root=1))
    assert (values[1] == total).all() and (values[0] == inputs("int64")[0]).all()
    group(lambda rank: requests.broadcast(values[rank], root=1))
    assert (values == total).all()

    merged = group(lambda rank: requests.merge({"all": 2, f"only {rank}": rank + 1}, root=0))
    assert merged == [Counter({b"all": 6, b"only 0": 1, b"only 1": 2, b"only 2": 3}), {}, {}]


@pytest.mark.parametrize(
    ("odd", "own", "others"),
    [
        (np.ones(5, np.int32), errors.LengthMismatch, errors.LengthMismatch),
        (np.ones(4, np.float32), errors.TypeMismatch, errors.TypeMismatch),
        (np.array(["text"]), TypeError, errors.BadArguments),
        (np.broadcast_to(np.int32(1), 4), TypeError, errors.BadArguments),
        ([1, 2, 3, 4], TypeError, errors.BadArguments),
    ],
)
def test_one_members_fault_raises_at_all_and_changes_nothing(group, odd, own, others):
    values = [odd, np.ones(4, np.int32), np.ones(4, np.int32)]
    results = group(lambda rank: requests.all_reduce(values[rank]))
    assert list(map(type, results)) == [own, others, others]
    assert (values[1] == 1).all()
    assert group(lambda _: requests.barrier()) == [None] * SIZE


def test_a_lost_node_is_named_to_every_member(tmp_path):
    dpu, sockets = os.environ.get("DPU", "dpu"), [tmp_path / "first", tmp_path / "second"]
    state, credentials = f"--state={tmp_path}/state", tmp_path / "credentials"
    subprocess.run([dpu, "tenant", "create", "alice", state, "-o", credentials], check=True)
    with ExitStack() as stack:
        for socket in sockets:
            command = [dpu, "serve", state, "--programs", socket]
            server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE))
            stack.callback(server.kill)
            assert any(b"listening" in line for line in server.stderr)
        addresses = ",".join(f"sim:{socket}" for socket in sockets)
        pair = [dpu_direct.connect(addresses, credentials) for _ in range(2)]
        for rank, member in enumerate(pair):
            member.join_group("pair", rank, 2)

        def outcomes():
            futures = [it.submit(requests.all_reduce(np.ones(1000, np.float32))) for it in pair]
            return [future.exception() or future.result().sum() for future in futures]

        assert outcomes() == [2000, 2000]
        server.kill()
        server.wait()
        for error in outcomes():
            assert isinstance(error, errors.NodeLost) and error.address == f"sim:{sockets[1]}"

"""Threads, forks, signals, dropped buffers and a node that dies."""

import asyncio
import contextlib
import gc
import os
import queue
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dpu_direct
import dpu_direct.aio
from dpu_direct import errors, requests

# Only a hang lasts this long.
PATIENCE = 120


def test_threads_share_a_connection(dpu_node):
    def work(number):
        data = b"%d " % number * number
        if number % 2:
            return dpu_node.call("echo", data) == data
        return dpu_node.submit(requests.call("echo", data)).result(PATIENCE) == data

    with ThreadPoolExecutor(16) as threads:
        assert all(threads.map(work, range(400)))


def test_a_wait_lets_other_threads_run(dpu_simulation):
    with dpu_simulation.connect() as first, dpu_simulation.connect() as second:
        first.join_group("waiting", 0, 2)
        second.join_group("waiting", 1, 2)
        late = threading.Timer(0.1, second.barrier)
        late.start()
        assert first.barrier() is None
        late.join()


def test_a_request_keeps_a_dropped_buffer_until_it_ends(dpu_simulation):
    with dpu_simulation.connect() as first, dpu_simulation.connect() as second:
        first.join_group("dropping", 0, 2)
        second.join_group("dropping", 1, 2)
        out = np.zeros(100_000, np.int32)
        alive = weakref.ref(out)
        first.submit(requests.all_reduce(np.ones_like(out), out=out))
        del out
        gc.collect()
        assert alive() is not None
        assert (second.all_reduce(np.ones(100_000, np.int32)) == 2).all()
        after = first.submit(requests.barrier())
        second.barrier()
        after.result(PATIENCE)
        gc.collect()
        assert alive() is None


def test_a_buffer_cannot_be_resized_in_flight(dpu_node):
    dpu_node.join_group("alone", 0, 2)
    out = bytearray(100_000)
    future = dpu_node.submit(requests.all_reduce(bytes(100_000), out=out, dtype="int32"))
    with pytest.raises(BufferError):
        out.clear()
    dpu_node.close()
    assert isinstance(future.exception(PATIENCE).__cause__, errors.Closed)


def test_the_child_of_a_fork_connects_again_and_the_parent_goes_on(dpu_simulation):
    node, data = dpu_simulation.connect(), bytes(range(256)) * 2000
    in_flight = node.submit(requests.call("echo", data))
    if (child := os.fork()) == 0:
        status = 1
        try:
            for use in [lambda: node.kv_get("a"), lambda: node.submit(requests.kv_get("a"))]:
                with pytest.raises(errors.Forked):
                    use()
            node.close()
            status = 0 if dpu_simulation.connect().call("echo", b"child") == b"child" else 2
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert in_flight.result(PATIENCE) == data
    assert node.call("echo", b"parent") == b"parent"


def test_a_node_that_is_killed_in_mid_call_is_named():
    with pytest.raises(errors.SimulatorFailed), dpu_direct.simulate() as simulation:
        node = simulation.connect()
        node.join_group("alone", 0, 2)
        future = node.submit(requests.call("echo", bytes(32 << 20)))
        threading.Timer(0.1, os.kill, [simulation.process_id, signal.SIGKILL]).start()
        with pytest.raises(errors.RequestError, match="simulated node is gone") as raised:
            node.barrier()
        assert isinstance(raised.value.__cause__, errors.SimulatorLost)
        assert isinstance(future.exception(PATIENCE), errors.OutcomeUnknown)
        assert isinstance(node.error, errors.SimulatorLost)
        with pytest.raises(errors.NotSent):
            node.kv_get("a")


INTERRUPTED = """
import os, signal, sys, threading, dpu_direct, numpy
signal.signal(signal.SIGINT, signal.default_int_handler)
node, values = dpu_direct.connect(*sys.argv[1:]), numpy.ones(4)
node.join_group("interrupted", 0, 2)
try:
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    node.all_reduce(values, deadline=1000)
except KeyboardInterrupt:
    print(node.call("echo", b"it goes on"))
node.submit(dpu_direct.requests.barrier(deadline=1000))
"""


def test_ctrl_c_ends_a_wait_and_a_program_can_end_with_requests_in_flight(dpu_simulation):
    command = [
        sys.executable,
        "-c",
        INTERRUPTED,
        dpu_simulation.address,
        dpu_simulation.credentials,
    ]
    assert subprocess.check_output(command, timeout=PATIENCE) == b"b'it goes on'\n"


def test_a_cancelled_task_leaves_its_array_alone(dpu_simulation):
    async def main(first, second):
        await first.join_group("cancelling", 0, 2)
        await second.join_group("cancelling", 1, 2)
        values = np.ones(4, np.int32)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(first.all_reduce(values), 0.05)
        assert (await second.all_reduce(values.copy()) == 2).all()
        await asyncio.gather(first.barrier(), second.barrier())
        assert (values == 1).all()

    asyncio.run(main(*(dpu_direct.aio.Connection(dpu_simulation.connect()) for _ in range(2))))


def test_a_callback_can_wait_for_another_request(dpu_node):
    inner = queue.Queue()
    outer = dpu_node.submit(requests.call("echo", bytes(200_000)))
    outer.add_done_callback(
        lambda _: inner.put(dpu_node.submit(requests.call("echo", b"inner")).result(PATIENCE))
    )
    assert inner.get(timeout=PATIENCE) == b"inner"


def test_a_buffer_is_free_again_after_a_refusal_or_a_dropped_registration(dpu_node):
    data = bytearray(10)
    dpu_node.register_input(data)
    data.append(1)
    with contextlib.suppress(TypeError):
        dpu_node.call_into("echo", data, b"read-only")
    data.append(2)


KILLED_PARENT = """
import os, signal, sys, dpu_direct
node = dpu_direct.connect(*sys.argv[1:])
node.join_group("orphaned", 1, 2)
node.barrier()
if os.fork() == 0:
    sys.stdin.read()
else:
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_process_breaks_its_group_though_its_child_lives(dpu_simulation, dpu_node):
    place = dpu_simulation.address, dpu_simulation.credentials
    with subprocess.Popen([sys.executable, "-c", KILLED_PARENT, *place], stdin=subprocess.PIPE):
        dpu_node.join_group("orphaned", 0, 2)
        dpu_node.barrier(deadline=PATIENCE)
        with pytest.raises(errors.MemberLost):
            dpu_node.barrier(deadline=20)


def test_a_signal_ends_the_wait_for_a_simulator_that_is_stopped():
    def interrupt(*_):
        raise InterruptedError

    with dpu_direct.simulate(flags=["--json"]) as simulation, simulation.connect() as node:
        os.kill(simulation.process_id, signal.SIGSTOP)
        former = signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            with pytest.raises(InterruptedError):
                while True:
                    node.kv_get("a")
        finally:
            signal.signal(signal.SIGALRM, former)
            os.kill(simulation.process_id, signal.SIGCONT)
        assert node.kv_get("a") is None

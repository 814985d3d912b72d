"""Regions and programs."""

import struct
from pathlib import Path

import pytest

from dpu_direct import SharedMemory, errors, requests

COUNT = (Path(__file__).parents[3] / "accelerators/programs/bpf/count.o").read_bytes()

pytestmark = pytest.mark.dpu("../../../examples/regions.toml")


def test_a_copy_lands_in_exported_memory_and_notifies(dpu_node):
    memory = SharedMemory(100)
    inbox = dpu_node.export("inbox", memory, allow={"bob": "r"})
    scratch = dpu_node.create_region("scratch", 4096, storage="memory")
    assert dpu_node.regions() == [inbox, scratch] == [inbox, dpu_node.open_region("scratch")]

    notified = dpu_node.submit(requests.region_wait(inbox))
    dpu_node.region_write(scratch.at(3), b"hello")
    dpu_node.region_copy(scratch.at(3), inbox.at(95), 5, notify=True)
    notified.result()
    assert memoryview(memory)[95:] == b"hello" == dpu_node.region_read(inbox.at(95), 5)
    with pytest.raises(errors.OutOfBounds):
        dpu_node.region_read(inbox.at(96), 5)
    dpu_node.withdraw("scratch")
    with pytest.raises(errors.NoRegion):
        dpu_node.region_read(scratch.at(0), 1)


def test_a_program_counts_in_exported_memory(dpu_node):
    memory = SharedMemory(16)
    memoryview(memory).cast("Q")[1] = 40
    query = struct.pack("<QII", 2, dpu_node.export("counts", memory, rights="a").number, 8)
    count = dpu_node.load_program("count", COUNT)
    assert dpu_node.run_program(count, query) == struct.pack("<Q", 40)
    assert memoryview(memory).cast("Q")[1] == 42

    assert dpu_node.programs() == [count] and dpu_node.unload_program("count")
    with pytest.raises(errors.ProgramStopped, match="no such program"):
        dpu_node.run_program(count, query)
    with pytest.raises(errors.BadProgram):
        dpu_node.load_program("count", b"not an object")

"""One rank of `test_every_operation`."""

import os

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import dpu_direct.torch  # noqa: F401
from dpu_direct import errors

dist.init_process_group("dpu")
RANK, SIZE = dist.get_rank(), dist.get_world_size()
GLOO = dist.new_group(backend="gloo")


def values(dtype=torch.float32, rank=RANK):
    generator = torch.Generator().manual_seed(rank)
    return torch.randint(0, 40, (6, 500), generator=generator).to(dtype)


def everyone(dtype=torch.float32):
    return torch.stack([values(dtype, rank) for rank in range(SIZE)])


def reductions():
    floats = [torch.bfloat16, torch.float16, torch.float32, torch.float64]
    for dtype in [*floats, torch.int8, torch.uint8, torch.int32, torch.int64]:
        for op in [dist.ReduceOp.SUM, dist.ReduceOp.MIN, dist.ReduceOp.MAX]:
            ours, theirs = values(dtype), values(dtype)
            dist.all_reduce(ours, op)
            dist.all_reduce(theirs, op, GLOO)
            assert torch.equal(ours, theirs), (dtype, op)
    turned = values().t()
    dist.all_reduce(turned, dist.ReduceOp.AVG)
    torch.testing.assert_close(turned, everyone().mean(0).t())
    own = values()
    dist.reduce(own, SIZE - 1)
    assert torch.equal(own, everyone().sum(0) if RANK == SIZE - 1 else values())

    pieces, piece = everyone().sum(0).chunk(SIZE), torch.empty(6 // SIZE, 500)
    dist.reduce_scatter_tensor(piece, values())
    assert torch.equal(piece, pieces[RANK])
    dist.reduce_scatter(piece.zero_(), list(values().chunk(SIZE)))
    assert torch.equal(piece, pieces[RANK])


def movements():
    own = values(torch.bfloat16)
    dist.broadcast(own, SIZE - 1)
    assert torch.equal(own, values(torch.bfloat16, SIZE - 1))
    stack = torch.empty(SIZE, 6, 500)
    dist.all_gather(list(stack), values())
    assert torch.equal(stack, everyone())
    dist.all_gather_into_tensor(stack.zero_(), values())
    assert torch.equal(stack, everyone())
    with torch.inference_mode():
        pieces = [torch.empty(6, 500) for _ in range(SIZE)]
        dist.all_gather(pieces, values())
    assert torch.equal(torch.stack(pieces), everyone())
    objects = [None] * SIZE
    dist.all_gather_object(objects, "x" * RANK)
    assert objects == ["x" * rank for rank in range(SIZE)]
    dist.barrier()


def asynchronous_work():
    own = values()
    if RANK == 0:
        work = dist.all_reduce(own, async_op=True)
        assert not work.is_completed()
    dist.barrier(GLOO)
    if RANK != 0:
        work = dist.all_reduce(own, async_op=True)
    assert torch.equal(work.get_future().wait()[0], everyone().sum(0))
    assert work.wait() and work.is_completed()
    # As the hooks of DDP do, a callback waits for a further collective.
    dist.all_reduce(own, async_op=True).get_future().then(lambda _: dist.all_reduce(own)).wait()
    assert torch.equal(own, everyone().sum(0) * SIZE**2)


def subgroups():
    ends, own = dist.new_group([0, SIZE - 1]), values()
    if RANK in [0, SIZE - 1]:
        dist.all_reduce(own, group=ends)
        assert torch.equal(own, everyone()[0] + everyone()[-1])
        work = dist.all_reduce(own, group=ends, async_op=True)
        if RANK == 0:
            dist.destroy_process_group(ends)
        assert work.wait()


def sharding():
    torch.manual_seed(0)
    whole, sharded = torch.nn.Linear(500, 6), torch.nn.Linear(500, 6)
    sharded.load_state_dict(whole.state_dict())
    fully_shard(sharded, mesh=init_device_mesh("cpu", (SIZE,)))
    sharded(values()).mean().backward()
    whole(everyone()).mean().backward()
    torch.testing.assert_close(sharded.weight.grad.full_tensor(), whole.weight.grad)


def refusals():
    for name, call in [
        ("ReduceOp.PRODUCT", lambda: dist.all_reduce(values(), dist.ReduceOp.PRODUCT)),
        ("sparse_coo", lambda: dist.all_reduce(values().to_sparse())),
        ("send", lambda: dist.send(values(), (RANK + 1) % SIZE)),
        ("batch_isend", lambda: dist.batch_isend_irecv([dist.P2POp(dist.isend, values(), 0)])),
        ("all_to_all", lambda: dist.all_to_all_single(values(), values())),
        ("gather", lambda: dist.gather(values(), list(everyone()) if RANK == 0 else None)),
    ]:
        with pytest.raises(NotImplementedError, match=name):
            call()


def failures():
    with pytest.raises(ValueError, match="list of"):
        dist.reduce_scatter(torch.zeros(1), [torch.ones(SIZE)])
    with pytest.raises(errors.LengthMismatch):
        dist.all_reduce(torch.ones(1 + RANK))
    with pytest.raises(errors.BadArguments if RANK else NotImplementedError):
        dist.all_reduce(values(), dist.ReduceOp.SUM if RANK else dist.ReduceOp.PRODUCT)
    with pytest.raises(errors.BadArguments if RANK else NotImplementedError):
        dist.all_reduce_coalesced([values(), values() if RANK else values().to_sparse()])
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(500, 1))
    if RANK != 0:
        with pytest.raises(RuntimeError, match="MemberLost"):
            model(values()).sum().backward()


reductions()
movements()
sharding()
if SIZE > 1:
    asynchronous_work()
    subgroups()
    refusals()
    failures()
os.write(1, b"passed\n")
dist.destroy_process_group()

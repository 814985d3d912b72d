"""The backend under `torchrun`, against Gloo."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[3] / "examples/train.py"


def torchrun(ranks, *script, flags=()):
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [os.environ["DPU"], "run", *flags, "--", *launcher, *rendezvous, *script]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return subprocess.check_output(command, env=environment, text=True, timeout=1200)


def train(backend, ranks, folder):
    folder.mkdir()
    output = torchrun(ranks, EXAMPLE, "--backend", backend, "--save", folder)
    losses = [float(line.split()[-1]) for line in output.splitlines() if line.startswith("step")]
    states = [torch.load(folder / f"rank{rank}.pt") for rank in range(ranks)]
    return losses, [torch.cat([it.flatten() for it in state.values()]) for state in states]


@pytest.mark.parametrize("ranks", [2, 4])
def test_ddp_trains_as_it_does_with_gloo(ranks, tmp_path):
    losses, weights = train("dpu", ranks, tmp_path / "dpu")
    _, expected = train("gloo", ranks, tmp_path / "gloo")
    difference = (weights[0] - expected[0]).abs().max()
    print(f"loss {losses[0]} to {losses[-1]}; weights differ from Gloo's by {difference}")
    assert len(losses) == 20 and losses[-1] < losses[0] / 10
    assert all(torch.equal(it, weights[0]) for it in weights)
    assert difference < 1e-6


@pytest.mark.parametrize(("ranks", "nodes"), [(1, 1), (3, 1), (3, 2)])
def test_every_operation(ranks, nodes):
    assert (
        torchrun(ranks, HERE / "operations.py", flags=[f"--nodes={nodes}"]).count("passed") == ranks
    )

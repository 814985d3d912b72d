"""Trains a small network with DistributedDataParallel, whose gradients a node sums.

dpu run -- torchrun --standalone --nproc-per-node 4 examples/train.py
"""

import argparse
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import dpu_direct.torch

STEPS, BATCH, FEATURES = 20, 64, 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default=dpu_direct.torch.NAME)
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep each rank's weights")
    arguments = parser.parse_args()

    dist.init_process_group(arguments.backend)
    rank = dist.get_rank()
    torch.manual_seed(0)
    teacher = nn.Linear(FEATURES, 1).requires_grad_(False)
    # Each rank has data of its own, and weights too until DDP sends it those of rank 0.
    torch.manual_seed(1 + rank)
    layers = nn.Linear(FEATURES, 128), nn.Tanh(), nn.Linear(128, 64), nn.Tanh(), nn.Linear(64, 1)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    for step in range(1, STEPS + 1):
        features = torch.randn(BATCH, FEATURES)
        loss = nn.functional.mse_loss(model(features), teacher(features))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        total = loss.detach()
        dist.all_reduce(total)
        if rank == 0:
            print(f"step {step}: loss {total.item() / dist.get_world_size():.6f}", flush=True)

    if arguments.save:
        torch.save(model.module.state_dict(), arguments.save / f"rank{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

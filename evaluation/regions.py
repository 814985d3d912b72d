"""Copies between regions, and RedN's lookups beside a client that makes the READs itself."""

from .lab import Lab, Run
from .page import Results, table

CONFIG = "--config examples/regions.toml"
FAR_NS = 5000


def copies(lab: Lab) -> Results:
    size = f"--size {lab.scaled(8192)}KiB"
    cases = {
        "From host to host": size,
        "From a host to DRAM": f"{size} --to memory",
        "Copies of 4 KiB, from host to host": f"--size 4KiB --requests {lab.scaled(1000)} --depth 32",
    }
    runs = {case: lab.dpu(f"bench copy {flags} {CONFIG}") for case, flags in cases.items()}
    rows = [[case, f"{runs[case]['goodput_gbps']:.1f}", f"`{it}`"] for case, it in cases.items()]
    return {"copies": table(["Copy", "Gb/s", "`dpu bench copy` with"], rows)}


def walks(lab: Lab) -> Results:
    def walk(flags: str) -> Run:
        return lab.dpu(f"bench walk --structure {flags} {CONFIG}")

    def times(run: Run) -> list[str]:
        node, own = run["client_latency_ns"]["p50"], run["direct"]["client_latency_ns"]["p50"]
        cells = [f"{time / 1000:.1f}" for time in (node, own)]
        return [f"**{cells[0]}**", cells[1]] if node < own else [cells[0], f"**{cells[1]}**"]

    searches = {"Hash table: 2 hops": "hash --keys 64"}
    searches |= {f"List of {keys}": f"list --keys {keys}" for keys in (1, 2, 4, 6, 8, 16)}
    searches["List of 8, in the node's SRAM"] = "list --keys 8 --in sram"
    distances = ["", f"--client-delay {FAR_NS}"]
    singly = {
        name: [walk(f"{flags} --requests 3 --depth 1 {distance}") for distance in distances]
        for name, flags in searches.items()
    }
    loads = {
        "Hash table, 64-byte values": f"hash --requests {lab.scaled(4000)}",
        "The same through one QP": f"hash --requests {lab.scaled(2000)} --paths 1",
        "B+ tree of 4,096 keys": f"tree --requests {lab.scaled(500)}",
    }
    loaded = {name: walk(flags) for name, flags in loads.items()}
    ways = ["node", "own READs"]
    heading = [f"{where}: {way}" for where in ("Equal links", "5 µs away") for way in ways]
    return {
        "walk-times": table(
            ["One lookup, µs", *heading],
            ([name, *times(near), *times(far)] for name, (near, far) in singly.items()),
        ),
        "walk-rates": table(
            ["M lookups/s", "Node", "Own READs", "`dpu bench walk --structure`"],
            (
                [name, f"{run['mops']:.1f}", f"{run['direct']['mops']:.1f}", f"`{loads[name]}`"]
                for name, run in loaded.items()
            ),
        ),
    }

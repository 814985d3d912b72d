"""Links that lose, reorder or are long."""

from statistics import mean

from .aes import ALL_FAULTS, MIB
from .lab import Lab, Run
from .page import Results, size_name, table


def cases(lab: Lab) -> Results:
    bench = f"bench aes --size {size_name(lab.scaled(8 * MIB))} --requests 1"
    seeds = [f"--seed {seed}" for seed in range(lab.scaled(10))]

    def striped(flags: str) -> list[Run]:
        return [lab.dpu(f"{bench} {flags} {seed}") for seed in seeds]

    def plain(flags: str) -> list[Run]:
        return [lab.under_run(f"{flags} {seed}", f"{bench} --no-stripes") for seed in seeds]

    faults = {"1% loss": "--loss 0.01", "All faults": ALL_FAULTS, "10% reordering": "--reorder 0.1"}
    others = {
        "1% loss, with Soft-RoCE's style": "--loss 0.01 --rnic rxe",
        "With `hfi`'s": "--loss 0.01 --rnic hfi",
    }
    rows = [(case, striped(flags), plain(flags), flags) for case, flags in faults.items()]
    rows += [(case, striped(flags), [], flags) for case, flags in others.items()]
    # Without faults, the seed changes only the data.
    for micros in (5, 25):
        flags = f"--link-delay {1000 * micros}"
        rows.append((f"{micros} µs each way", [lab.dpu(f"{bench} {flags}")], [], flags))
    ycsb = f"--workload a --ops {lab.scaled(50000)} --clients 8 --depth 64 --loss 0.01"
    caches = [lab.dpu(f"bench kv {ycsb} {seed}") for seed in seeds]

    def goodput(runs: list[Run]) -> str:
        rates = [run["goodput_gbps"] for run in runs]
        figures = [mean(rates), min(rates)] if len(rates) > 1 else rates
        return ", ".join(f"{it:.1f}" for it in figures)

    cells = [
        [case, goodput(usual), goodput(bare), "" if flags == ALL_FAULTS else f"`{flags}`"]
        for case, usual, bare, flags in rows
    ]
    heading = ["Link", "Gb/s", "Without stripes", "Flags"]
    tails = [run["client_latency_ns"]["p99"] / 1000 for run in caches]
    tail = (
        f"Under `dpu bench kv {ycsb}`, the clients' p99 is {mean(tails):.1f} µs "
        f"in the mean, and {max(tails):.1f} µs at worst."
    )
    return {"recovery": f"{table(heading, cells)}\n\n{tail}"}

"""The RoCEv2 engine alone: plain verbs, and congestion."""

from statistics import mean

from .lab import Lab, Run
from .page import Results, table


def verbs(lab: Lab) -> Results:
    long = f"--size 64KiB --messages {lab.scaled(1000)}"
    short = f"--op write --size 64 --messages {lab.scaled(100000)}"
    rows = [
        ("WRITEs of 64 KiB", "{0[goodput_gbps]:.1f} Gb/s", f"--op write {long}"),
        ("READs of 64 KiB", "{0[goodput_gbps]:.1f} Gb/s", f"--op read {long}"),
        ("WRITEs of 64 bytes", "{0[mops]:.1f} M/s", short),
        (
            "From such a WRITE's first bit in to its ACK's first bit out, at most",
            "{0[node_latency_ns][max]} ns",
            short,
        ),
    ]
    runs = [
        [lab.dpu(f"bench rdma {flags} --qps {qps}") for qps in (1, 1000)] for _, _, flags in rows
    ]
    cells = [
        [case, *map(form.format, pair), f"`{flags}`"]
        for (case, form, flags), pair in zip(rows, runs)
    ]
    return {"verbs": table(["Case", "`--qps 1`", "`--qps 1000`", "`dpu bench rdma` with"], cells)}


def congestion(lab: Lab) -> Results:
    times = f"--settle {lab.scaled(2500)} --measure {lab.scaled(1500)}"
    cases = {"The node's port": "--direction in"}
    for wrapping, program in [("", ""), (", in VXLAN", " --rmt examples/rmt/vxlan.toml")]:
        for micros in (4, 20, 55):
            case = f"A client's 25 Gb/s port, CNPs {micros} µs apart{wrapping}"
            cases[case] = f"--cnp-interval {micros}{program}"
    seeds = range(lab.scaled(10))
    runs = {
        case: [lab.dpu(f"bench congestion {flags} {times} --seed {seed}") for seed in seeds]
        for case, flags in cases.items()
    }

    def figures(runs: list[Run]) -> list[str]:
        used, fair = ([run[key] for run in runs] for key in ("utilisation", "fairness"))
        before = mean(run["drops_while_settling"] for run in runs)
        return [
            f"{mean(used):.1%}, {min(used):.1%}",
            f"{mean(fair):.3f}, {min(fair):.3f}",
            f"{before:.0f}",
            str(sum(run["drops_after_settling"] for run in runs)),
        ]

    heading = ["Bottleneck", "Used", "Jain's fairness", "Drops at first", "Once settled", "Flags"]
    cells = [[case, *figures(runs[case]), f"`{flags}`"] for case, flags in cases.items()]
    return {"congestion": table(heading, cells)}

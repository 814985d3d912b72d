"""Collectives: dense and sparse all-reduce, word count, and the overlap with computation."""

from .aes import ALL_FAULTS, KIB, MIB
from . import chart
from .lab import Lab, Report, Run
from .page import Results, size_name, table

WORKERS = [2, 4, 8]
COLLECTIVES = ["broadcast", "reduce", "all-gather", "all-reduce"]
SIZES = [256 * KIB, MIB, 4 * MIB]
TYPES = ["float32", "int64", "bfloat16", "float16"]
TEXT = "/usr/share/common-licenses/GPL-3"


def all_reduce(lab: Lab) -> Results:
    def start(workers: int, flags: str = "") -> Run:
        size = size_name(lab.scaled(4 * MIB))
        return lab.dpu(f"bench reduce --workers {workers} --size {size} {flags}")

    def micros(run: Run) -> str:
        return f"{run['sim_ns'] / 1000:,.1f}"

    dense = {f"{workers}": start(workers) for workers in WORKERS}
    dense["4, with all faults"] = start(4, ALL_FAULTS)
    sparse = {
        share: start(8, f"--sparse --zero-blocks {share}") for share in (0.99, 0.9, 0.5, 0)
    }
    rates = [
        [case, micros(run), f"{run['input_gbps']:.1f}", f"{run['worker_gbps']:.1f}"]
        for case, run in dense.items()
    ]
    gains = [
        [f"{share:g}", micros(run), f"{dense['8']['sim_ns'] / run['sim_ns']:.2f}×"]
        for share, run in sparse.items()
    ]
    return {
        "all-reduce": table(["`--workers`", "µs", "Into the node, Gb/s", "Each worker, Gb/s"], rates),
        "sparse": table(["`--zero-blocks`", "µs", "Faster than dense by"], gains),
    }


def element_types(lab: Lab) -> Results:
    size = size_name(lab.scaled(4 * MIB))
    cases = [f"--workers {workers} --size {size}" for workers in WORKERS]
    runs = {
        name: [lab.dpu(f"bench reduce --dtype {name} {flags}") for flags in cases]
        + [lab.dpu(f"bench reduce --dtype {name} --workers 8 --size 1KiB")]
        for name in TYPES
    }
    cells = [
        [
            f"`{name}`",
            *(f"{run['input_gbps']:.1f}" for run in long),
            f"{short['sim_ns'] / 1000:.1f}",
        ]
        for name, (*long, short) in runs.items()
    ]
    heading = ["`--dtype`", "Into the node from 2 workers, Gb/s", "From 4", "From 8"]
    return {"element-types": table([*heading, "1 KiB among 8, µs"], cells)}


def several_nodes(lab: Lab) -> Results:
    bench = f"bench reduce --workers 8 --dtype float32 --size {size_name(lab.scaled(4 * MIB))}"
    runs = {nodes: lab.beside_nodes(nodes, bench) for nodes in (1, 2, 4, 8)}
    cells = [
        [
            str(nodes),
            f"{run['input_gbps']:.0f}",
            f"{run['worker_gbps']:.1f}",
            f"{run['worker_gbps'] / runs[1]['worker_gbps']:.2f}×",
        ]
        for nodes, run in runs.items()
    ]
    heading = ["`--nodes`", "Into all nodes, Gb/s", "Each worker, Gb/s", "Faster than one by"]
    return {"several-nodes": table(heading, cells)}


def word_count(lab: Lab) -> Results:
    cases = {
        "A pair for every word": "--workers 8",
        "Their own sums": "--workers 8 --combine",
    }
    runs = [lab.dpu(f"wordcount {TEXT} {flags}") for flags in cases.values()]
    forms = ["{0[pairs_in]:,}", "{0[pairs_out]:,}", "{0[traffic_saved]:.1%}"]
    cells = [
        [case, *(form.format(run) for form in forms), f"`{flags}`"]
        for (case, flags), run in zip(cases.items(), runs)
    ]
    heading = ["The workers send", "Pairs in", "Pairs out", "Traffic saved", "`dpu wordcount` with"]
    words = "It has {0[words]:,} words, of which {0[distinct_words]:,} differ.".format(runs[0])
    return {"word-count": f"{words}\n\n{table(heading, cells)}"}


def offload(lab: Lab) -> Results:
    sizes = ",".join(size_name(lab.scaled(size)) for size in SIZES)
    # The longest start first, so that the cores end together.
    runs = {
        (name, workers): lab.dpu(
            f"bench offload --collective {name} --workers {workers} --size {sizes}"
        )
        for workers in reversed(WORKERS)
        for name in COLLECTIVES
    }
    lines: dict[tuple[str, int], list[Report]] = {
        (name, workers): runs[name, workers]["cases"] for name in COLLECTIVES for workers in WORKERS
    }
    cells = [
        [
            name.capitalize(),
            str(workers),
            *(f"{case['efficiency']:.1%}" for case in cases),
            *(f"{case['over_port'] - 1:+.1%}" for case in cases),
        ]
        for (name, workers), cases in lines.items()
    ]
    names = [size_name(size) for size in SIZES]
    heading = ["Collective", "Workers", f"Efficiency, {names[0]}", *names[1:]]
    heading += [f"Over the port's time, {names[0]}", *names[1:]]
    picture = "![Offload efficiency, and the share of the port's rate](plots/offload.svg)"
    return {"offload": f"{picture}\n\n{table(heading, cells)}", "offload.svg": draw(lines)}


def draw(lines: dict[tuple[str, int], list[Report]]) -> str:
    shown = [(name, workers) for name, workers in lines if workers in (WORKERS[0], WORKERS[-1])]
    shares = {key: [100 / case["over_port"] for case in lines[key]] for key in shown}
    efficiencies = [min(100 * it["efficiency"] for it in cases) for cases in zip(*lines.values())]
    drawn = [chart.line("Offload efficiency, the lowest", chart.by_size(SIZES, efficiencies), 5)]
    for (name, workers), line in shares.items():
        label, points = f"{name.capitalize()}, {workers} workers", chart.by_size(SIZES, line)
        drawn.append(chart.line(label, points, COLLECTIVES.index(name), workers == WORKERS[0]))
    return chart.svg(
        "Simulated collectives beside a modelled computation",
        chart.size_axis("Message size (bytes)", SIZES),
        chart.axis("Share of the port's rate, and efficiency (%)", 100),
        drawn,
    )

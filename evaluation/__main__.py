"""Runs the chosen sections side by side, and puts each one's results into the page."""

import argparse
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from . import aes, area, collectives, extensions, kv, network, published, recovery, regions, suites
from .lab import ROOT, Failure, Lab
from .page import Page, Results

Section = Callable[[Lab], Results]

USUAL: dict[str, Section] = {
    "aes": aes.cases,
    "aes-sizes": aes.sizes,
    "kv": kv.cases,
    "kv-workloads": kv.workloads,
    "published": published.comparison,
    "all-reduce": collectives.all_reduce,
    "word-count": collectives.word_count,
    "rmt": extensions.programs,
    "cores": extensions.cores,
    "chains": extensions.chains,
    "verbs": network.verbs,
    "copies": regions.copies,
    "walks": regions.walks,
}
SLOW: dict[str, Section] = {
    "recovery": recovery.cases,
    "congestion": network.congestion,
    "element-types": collectives.element_types,
    "several-nodes": collectives.several_nodes,
    "offload": collectives.offload,
    "tenants": suites.tenants,
    "plugin": suites.plugin,
    "area": area.blocks,
    "optional-area": area.optional_blocks,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/evaluate",
        description="Remakes the tables and plots of docs/performance.md.",
        epilog="The environment variable DPU names the program to measure.",
    )
    parser.add_argument(
        "sections",
        nargs="*",
        metavar="SECTION",
        help=f"by default {', '.join(USUAL)}; or {', '.join(SLOW)}, which take longer",
    )
    parser.add_argument("--all", action="store_true", help="run every section")
    parser.add_argument("--jobs", type=int, default=2, metavar="N", help="simulations at once (2)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write here instead of in docs/")
    parser.add_argument("--quick", action="store_true", help="a short trial; it needs --out")
    arguments = parser.parse_args()
    for name in arguments.sections:
        if name not in USUAL | SLOW:
            parser.error(f"there is no section `{name}`, only: {', '.join(USUAL | SLOW)}")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    if arguments.quick and not arguments.out:
        parser.error("the figures of --quick mean nothing, so it needs --out")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    sections = USUAL | SLOW
    names = list(sections) if arguments.all else arguments.sections or list(USUAL)
    page = Page(ROOT / "docs", arguments.out or ROOT / "docs")
    lab = Lab(os.environ["DPU"], arguments.jobs, arguments.quick)
    start, status = time.monotonic(), 0
    with ThreadPoolExecutor(len(names)) as pool, lab:
        running = {pool.submit(sections[name], lab): name for name in dict.fromkeys(names)}
        for finished in as_completed(running):
            try:
                page.update(finished.result())
                outcome = f"done after {time.monotonic() - start:.0f} s"
            except Failure as failure:
                outcome, status = f"failed, and is left as it was: {failure}", 1
            print(f"evaluate: {running[finished]} {outcome}", file=sys.stderr)
    return status


try:
    sys.exit(main())
except (Failure, OSError) as error:
    sys.exit(f"evaluate: {error}")
except KeyboardInterrupt:
    sys.exit(130)

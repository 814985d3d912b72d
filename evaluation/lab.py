"""Runs commands, a few at a time and each only once."""

import json
import os
import shlex
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
QUICK_DIVISOR = 32

Report = dict[str, Any]


class Failure(Exception):
    """A figure could not be made."""


class Run:
    """A command that has been started."""

    def __init__(self, output: "Future[str]") -> None:
        self._output = output

    def text(self) -> str:
        """Waits for its standard output."""
        return self._output.result()

    def __getitem__(self, key: str) -> Any:
        """Waits for one of its JSON keys."""
        report: Report = json.loads(self.text())
        if report.get(key) is None:
            raise Failure(f"dpu gave no `{key}`")
        return report[key]


class Lab:
    """Simulations share the cores. What the wall clock times has them to itself."""

    def __init__(self, dpu: str, jobs: int, quick: bool) -> None:
        self._dpu = os.path.abspath(dpu) if os.sep in dpu else dpu
        self._jobs = jobs
        self._quick = quick
        self._cores = threading.Semaphore(jobs)
        self._turnstile = threading.Lock()
        self._pool = ThreadPoolExecutor(jobs)
        self._runs: dict[tuple[str, ...], Run] = {}
        self._runs_lock = threading.Lock()

    def __enter__(self) -> "Lab":
        # This builds the program, if that is needed, before anything is timed.
        if subprocess.run(
            [self._dpu, "--version"], stdout=subprocess.DEVNULL, check=False
        ).returncode:
            raise Failure(f"{self._dpu} does not run")
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def scaled(self, count: int) -> int:
        """`count`, or far less in a trial."""
        return max(1, count // QUICK_DIVISOR) if self._quick else count

    def dpu(self, arguments: str, timed: bool = False) -> Run:
        return self.start([self._dpu, *shlex.split(arguments), "--json"], timed)

    def beside_nodes(self, nodes: int, arguments: str) -> Run:
        return self.under_run(f"--nodes {nodes}", arguments)

    def under_run(self, flags: str, arguments: str) -> Run:
        return self.dpu(f"run {flags} -- {shlex.quote(self._dpu)} {arguments}")

    def start(self, command: list[str], timed: bool = False) -> Run:
        with self._runs_lock:
            if tuple(command) not in self._runs:
                cores = self._jobs if timed else 1
                self._runs[tuple(command)] = Run(self._pool.submit(self._run, command, cores))
            return self._runs[tuple(command)]

    def _run(self, command: list[str], cores: int) -> str:
        with self._turnstile:
            for _ in range(cores):
                self._cores.acquire()
        try:
            shown = shlex.join([Path(command[0]).name, *command[1:]])
            sys.stderr.write(f"  {shown}\n")
            done = subprocess.run(
                command,
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                check=False,
            )
        finally:
            self._cores.release(cores)
        if done.returncode:
            raise Failure("\n".join([f"`{shown}` says:", *done.stderr.splitlines()[-10:]]))
        return done.stdout

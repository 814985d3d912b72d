"""Simulated nodes that a Python program starts for itself."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Unpack

from .connection import Connection, Options, connect
from .errors import SimulatorFailed

# Tells where the node is, and keeps it until a line comes or this process has gone.
_KEEPER = 'printf "%s\\n" "$DPU_NODE" "$DPU_CREDENTIALS"; read -r _ || true'


@dataclass(frozen=True)
class Simulation:
    """A running simulated node, and its one tenant."""

    address: str
    credentials: str
    process_id: int

    def connect(self, **options: Unpack[Options]) -> Connection:
        return connect(self.address, self.credentials, **options)


@contextmanager
def simulate(
    config: str | os.PathLike[str] | None = None, *, flags: Sequence[str] = ()
) -> Iterator[Simulation]:
    """Runs a node for the length of a `with` block. `flags` are those of `dpu run`.

    The program is the one that the variable `DPU` names, or else `dpu` on the path.
    """
    command = [os.environ.get("DPU") or "dpu", "run", *flags]
    if config is not None:
        command.append(f"--config={os.fspath(config)}")
    with tempfile.TemporaryFile() as messages:
        with _start([*command, "--", "sh", "-c", _KEEPER], messages) as process:
            assert process.stdin is not None and process.stdout is not None
            try:
                address, credentials = (os.fsdecode(process.stdout.readline()) for _ in range(2))
            except BaseException:
                process.terminate()
                raise
            try:
                if credentials:
                    yield Simulation(address[:-1], credentials[:-1], process.pid)
            finally:
                # The children of a fork hold the pipe open, so closing it is not enough.
                with suppress(BrokenPipeError):
                    process.stdin.write(b"\n")
        if process.returncode != 0 or not credentials:
            messages.seek(0)
            said = messages.read().decode(errors="replace").strip()
            raise SimulatorFailed(said or f"`dpu run` has ended with {process.returncode}")


def _start(command: list[str], messages: IO[bytes]) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    try:
        # In a session of its own, it outlasts a Ctrl-C that the program handles.
        return subprocess.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=messages, start_new_session=True
        )
    except OSError as error:
        advice = "put `dpu` on the path, or name it in the variable DPU"
        raise SimulatorFailed(f"cannot run {command[0]}: {error.strerror}; {advice}") from None

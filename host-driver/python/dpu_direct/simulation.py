"""Simulated nodes that a Python program starts for itself."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Unpack

from .connection import Connection, Options, connect
from .errors import SimulatorFailed

# Tells where the node is, and keeps it until its input ends. Its standard
# input is a socket, since flags can send its output elsewhere.
_KEEPER = 'printf "%s\\n" "$DPU_NODE" "$DPU_CREDENTIALS" >&0; read -r _ || true'


@dataclass(frozen=True)
class Simulation:
    """A running node, and a tenant of it. `process_id` is that of `dpu run`, if it is ours."""

    address: str
    credentials: str
    process_id: int | None = None

    def connect(self, **options: Unpack[Options]) -> Connection:
        return connect(self.address, self.credentials, **options)


@contextmanager
def simulate(
    config: str | os.PathLike[str] | None = None, *, flags: Sequence[str] = ()
) -> Iterator[Simulation]:
    """Runs a node for the length of a `with` block. `flags` are those of `dpu run`.

    The program is the one that the variable `DPU` names, or else `dpu` on the path.
    """
    if isinstance(flags, str):
        raise TypeError(f"flags are a list of words, such as {flags.split()}")
    command = [os.environ.get("DPU") or "dpu", "run", *flags]
    if config is not None:
        command.append(f"--config={os.fspath(config)}")
    (line, far_end), owner = socket.socketpair(), os.getpid()
    with line, line.makefile("rb") as answers, tempfile.TemporaryFile() as messages:
        with far_end:
            process = _start([*command, "--", "sh", "-c", _KEEPER], far_end, messages)
        try:
            address, credentials = (os.fsdecode(answers.readline())[:-1] for _ in range(2))
        except BaseException:
            process.terminate()
            process.wait()
            raise
        try:
            if credentials:
                yield Simulation(address, credentials, process.pid)
        finally:
            # The child of a fork has the socket too, and leaves the node to its parent.
            if os.getpid() == owner:
                line.shutdown(socket.SHUT_WR)
                process.wait()
        if process.returncode or not credentials:
            messages.seek(0)
            said = messages.read().decode(errors="replace").strip()
            raise SimulatorFailed(said or f"`dpu run` has ended with {process.returncode}")


def _start(command: list[str], line: socket.socket, messages: IO[bytes]) -> subprocess.Popen[bytes]:
    try:
        # In a session of its own, it outlasts a Ctrl-C that the program handles.
        return subprocess.Popen(
            command,
            stdin=line.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=messages,
            start_new_session=True,
        )
    except OSError as error:
        advice = "put `dpu` on the path, or name it in the variable DPU"
        raise SimulatorFailed(f"cannot run {command[0]}: {error.strerror}; {advice}") from None

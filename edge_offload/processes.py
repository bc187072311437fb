"""Child processes that never outlive their parent."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from typing import Any

_PARENT = "EDGE_OFFLOAD_PARENT"
_PR_SET_PDEATHSIG = 1
_GRACE_S = 1.0


@contextlib.contextmanager
def children(
    commands: Sequence[Sequence[str]], **options: Any
) -> Iterator[list[subprocess.Popen[str]]]:
    """Run commands for the length of a block. Ctrl-C reaches only the parent, which ends them."""
    environment = {**os.environ, **options.pop("env", {}), _PARENT: str(os.getpid())}
    started: list[subprocess.Popen[str]] = []
    try:
        for command in commands:
            started.append(
                subprocess.Popen(
                    command, env=environment, text=True, start_new_session=True, **options
                )
            )
        yield started
    finally:
        for process in started:
            process.terminate()
        deadline = time.monotonic() + _GRACE_S
        for process in started:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0.0, deadline - time.monotonic()))
            process.kill()
            process.wait()


def end_with_parent() -> None:
    """In a process that `children` started: have Linux end it if the parent is killed."""
    parent = os.environ.pop(_PARENT, None)
    if parent is not None:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
        if os.getppid() != int(parent):
            raise SystemExit(1)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))

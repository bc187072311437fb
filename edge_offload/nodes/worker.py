"""A node's jobs, done one at a time off the executor's thread."""

from __future__ import annotations

import itertools
import queue
from collections.abc import Callable

from edge_offload.nodes.stage import Stage


class Worker:
    """Urgent jobs go first; the others keep their order."""

    def __init__(self, stage: Stage) -> None:
        self._jobs: queue.PriorityQueue[tuple[bool, int, Callable[[], None]]]
        self._jobs, self._order = queue.PriorityQueue(), itertools.count()
        stage.spawn(self._work)

    def __len__(self) -> int:
        return self._jobs.qsize()

    def put(self, job: Callable[[], None], urgent: bool = False) -> None:
        self._jobs.put((not urgent, next(self._order), job))

    def _work(self) -> None:
        while True:
            self._jobs.get()[2]()

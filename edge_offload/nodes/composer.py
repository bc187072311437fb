"""The node `composer`: from a frame to a payload within the job's limits."""

from __future__ import annotations

import time
from functools import partial

import edge_offload.msg as msg
from edge_offload.errors import one_line
from edge_offload.evidence.compose import Composer, Method, Refused
from edge_offload.evidence.table import EvidenceTable
from edge_offload.media.picture import Picture
from edge_offload.nodes import pixels
from edge_offload.nodes.convert import answer_of, limits_of
from edge_offload.nodes.stage import Health, Stage
from edge_offload.nodes.worker import Worker
from edge_offload.pair import resolve


class ComposerNode(Stage):
    def connect(self) -> None:
        self._worker, self._last = Worker(self), msg.Request()
        self._requests = self.outlet(msg.Request, "requests")
        self._dispatches = self.outlet(msg.Dispatch, "dispatches")
        self.inlet(msg.ComposeJob, "compose_jobs", self._on_job)

    def load(self) -> None:
        pair = resolve(self.values)
        self._task, self._table = pair.task, EvidenceTable(pair.profile)

    def health(self) -> Health:
        return Health({"evidence": self._last.evidence, "last_compose_ms": self._last.compose_ms})

    def _on_job(self, job: msg.ComposeJob) -> None:
        self._worker.put(partial(self._work, job, pixels.take(job.frame.pixels)))

    def _work(self, job: msg.ComposeJob, picture: Picture | None) -> None:
        refused = partial(msg.Dispatch, ticket=job.ticket)
        if not self.active or picture is None:
            self._dispatches.publish(refused(refusal="composer is not active", by_link=True))
            return
        start, limits = time.monotonic(), limits_of(job.limits)
        local = answer_of(job.local) if job.has_local else None
        method = self._table.choose(limits, job.has_local).method
        try:
            evidence = Composer(self._task, job.server_side).compose(
                picture, local, Method.parse(method), limits, job.frame.server_recipe
            )
        except (Refused, OSError, ValueError) as error:  # the last two are an encoder's
            self._dispatches.publish(refused(refusal=one_line(error)))
            return
        self._last = request = msg.Request(
            ticket=job.ticket,
            evidence=method if evidence.encodes else "full/as it came",
            patches=evidence.patches,
            compose_ms=1000 * (time.monotonic() - start),
            deadline_ns=job.deadline_ns,
        )
        request.payload.frombytes(evidence.payload.pack())
        self._requests.publish(request)

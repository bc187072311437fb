"""What a profile achieves on some frames, under any settings of the router."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from edge_offload.offline.routing.simulation import simulate
from edge_offload.offline.study import Asked, Row, Study
from edge_offload.profile import Profile
from edge_offload.quality.scores import Quality, thumbnail
from edge_offload.routing import events as ev
from edge_offload.routing.arbiter import Arbiter
from edge_offload.routing.estimators import BEFORE_LOCAL, Estimators

_TIMED_FRAMES = 12


@dataclass(frozen=True)
class Played:
    marks: list[Any]
    routes: list[str]
    share: float
    skipped: float  # share of the local passes
    bytes_per_frame: float
    compute_ms: float  # on the robot, for a frame
    latency_ms: float  # without the link


class Trial:
    def __init__(
        self, study: Study, rows: Sequence[Row], profile: Profile, folder: Path | None
    ) -> None:
        self.study, self.rows, self.arbiter = study, rows, Arbiter(profile)
        self._finisher = study.finisher(profile)
        seed = study.values["seed"]
        self._estimators = Estimators(study.task, profile, folder, study.runtime, seed)
        self.score = cache(self._score)
        self.cloud = cache(self._cloud)
        self.local_marks = [
            study.judge.mark(self._finisher.local(row.local, self._quality(row)), row.truth)
            for row in rows
        ]

    @cached_property
    def server_score(self) -> float:
        """Of the server's model by itself, with neither merging nor calibration."""
        raw = (self._finisher.from_server(row.server.answer) for row in self.rows)
        judge = self.study.judge
        return judge.score([judge.mark(a, r.truth) for a, r in zip(raw, self.rows, strict=True)])

    def cloud_marks(self) -> list[Any]:
        """Every frame's mark when it is offloaded without limits, after its local pass."""
        return [self.cloud(frame, ev.Limits(), True)[0] for frame in range(len(self.rows))]

    def play(
        self,
        rules: ev.Rules | None = None,
        score: Callable[[str, int], float] | None = None,
        **changes: Any,
    ) -> Played:
        """Play the frames in order, with the study's parameters and these changes to them."""
        settings = ev.Settings.of({**self.study.values, "replay": True, **changes})
        scorer, times, asked = score or self.score, self.times, []

        def noted(name: str, frame: int) -> float:
            asked.append(times.get(name, 0.0))
            return scorer(name, frame)

        stamps = [row.sample.stamp_ns for row in self.rows]
        trace = simulate(
            settings, rules or self.arbiter, stamps, noted, lambda *job: self.cloud(*job)[1].size
        )
        marks, composing = list(self.local_marks), 0.0
        for decision, end in trace:
            if end.route == "cloud":
                marks[end.ticket], request = self.cloud(end.ticket, decision.limits, end.merged)
                composing += request.compose_ms
        ends = [end for _, end in trace]
        share, ran, size = np.mean(
            [(e.offloaded, e.weak_ran, e.uplink_bytes) for e in ends], axis=0
        )
        compute = times["quality"] + ran * times["local"] + (sum(asked) + composing) / len(ends)
        latency = compute + share * times["server"]
        figures = map(float, (share, 1 - ran, size, compute, latency))
        return Played(marks, [end.route for end in ends], *figures)

    @cached_property
    def times(self) -> dict[str, float]:
        """Median milliseconds of each stage on this machine."""
        study, estimators, count = self.study, self._estimators, self.study.labels.local_count
        seen: dict[str, list[float]] = {}

        def timed(name: str, work: Callable[..., Any], *arguments: Any) -> Any:
            start = time.perf_counter()
            result = work(*arguments)
            seen.setdefault(name, []).append(1000 * (time.perf_counter() - start))
            return result

        for row in self.rows[:_TIMED_FRAMES]:
            picture, quality = row.sample.load(), row.seen.quality
            timed("quality", lambda p: study.scorer.score(thumbnail(p)), picture)
            timed("local", study.live_local.predict, picture)
            timed("server", study.ask_now, study.whole(picture))
            for name in {"gate", *self.arbiter.policies()} - {"adaptive", "cascade"}:
                if name in BEFORE_LOCAL:
                    timed(name, estimators.before, name, 0, picture, quality)
                else:
                    timed(name, estimators.after, name, row.local, quality, count)
        return {name: float(np.median(values)) for name, values in sorted(seen.items())}

    def _quality(self, row: Row) -> Quality | None:
        return row.seen.quality if self.study.values["adapt"] else None

    def _score(self, name: str, frame: int) -> float:
        row = self.rows[frame]
        if name in BEFORE_LOCAL:
            return self._estimators.before(name, frame, row.sample.load(), row.seen.quality)
        return self._estimators.after(
            name, row.local, row.seen.quality, self.study.labels.local_count
        )

    def _cloud(self, frame: int, limits: ev.Limits, has_local: bool) -> tuple[Any, Asked]:
        study, row = self.study, self.rows[frame]
        choice, asked = self.arbiter.choose(limits, has_local), row.server
        if limits.max_request_bytes or limits.patch_budget or limits.composer != "auto":
            asked = study.offload(row, choice.method, limits)
        local = row.local if has_local else None
        answer = self._finisher.cloud(asked.answer, local, choice, self._quality(row))
        return study.judge.mark(answer, row.truth), asked

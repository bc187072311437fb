"""What each composer achieves under each limit, on the frames that the local model doubts most."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.stats import entropy

from edge_offload.evidence.compose import Refused
from edge_offload.offline.fit.calibration import choice_marks
from edge_offload.offline.routing.trial import Trial
from edge_offload.offline.study import progress
from edge_offload.parameters.table import COMPOSERS
from edge_offload.routing.events import Limits

OFFLOADED_SHARE = 0.36
_KS = (1.0, 1.5, 2.0, 3.0)


def evaluate_evidence(trial: Trial, sample: int) -> dict[str, Any]:
    """`offloaded` is the server's own score on those frames, `merged` adds the local answer, and
    `overall` is over all frames. A gain is relative to sending those frames without limits."""
    table, judge = _Table(trial, sample), trial.study.judge
    patches = judge.reported_patches
    return {
        "frames": len(table.places),
        "local": table.local,
        "unlimited": table.measure(Limits()),
        "by_patches": [table.measure(Limits(0, count, c)) for count in patches for c in COMPOSERS],
        "by_bytes": [table.measure(Limits(size)) for size in judge.reported_bytes],
        "k": [table.measure(Limits(0, judge.patch_limits[0], "sage", k)) for k in _KS],
        "sage_by_entropy": table.by_entropy(judge.patch_limits[0]),
    }


class _Table:
    def __init__(self, trial: Trial, sample: int) -> None:
        self._trial, self._judge = trial, trial.study.judge
        doubts = np.array([trial.score("gate", frame) for frame in range(len(trial.rows))])
        count = max(1, min(sample, round(OFFLOADED_SHARE * len(doubts))))
        self.places = np.sort(np.argsort(-doubts, kind="stable")[:count]).tolist()
        self.local = self._judge.score([trial.local_marks[place] for place in self.places])
        self._own: dict[Limits, list[Any]] = {}
        self._floor = self._judge.score(trial.local_marks)
        self._most = self._overall([trial.cloud(p, Limits(), False)[0] for p in self.places])

    def measure(self, limits: Limits) -> dict[str, Any]:
        trial, judge = self._trial, self._judge
        choice = trial.arbiter.choose(limits, True)
        own, merged, requests = [], [], []
        for place in progress(
            self.places, f"{choice.method} within {limits.max_request_bytes or limits.patch_budget}"
        ):
            try:
                if refusal := trial.arbiter.refusal(limits):
                    raise Refused(refusal)
                mark, asked = trial.cloud(place, limits, True)
            except Refused:
                own.append(trial.local_marks[place])
                merged.append(trial.local_marks[place])
                continue
            own += choice_marks(trial.study, choice, [trial.rows[place]], [asked.answer], False)
            merged.append(mark)
            requests.append((asked.size, asked.coverage, asked.encodes, asked.compose_ms))
        self._own[limits], overall = own, self._overall(merged)
        means = np.mean(requests or [(0, 0, 0, 0)], axis=0).tolist()
        return {
            "composer": limits.composer,
            "method": choice.method,
            "max_request_bytes": limits.max_request_bytes,
            "patch_budget": limits.patch_budget,
            "k": limits.sage_k,
            "sent": len(requests),
            "offloaded": judge.score(own),
            "interval": judge.interval(own),
            "merged": judge.score(merged),
            "overall": overall,
            "gain": (overall - self._floor) / span if (span := self._most - self._floor) else None,
            **dict(zip(("bytes", "coverage", "encodes", "compose_ms"), means, strict=True)),
        }

    def by_entropy(self, count: int) -> list[dict[str, float]]:
        """SAGE against attention prefix, in thirds of the frames by their attention's entropy."""
        task, rows = self._trial.study.task, [self._trial.rows[place] for place in self.places]
        maps = [task.importance(row.local, 14, 14) for row in rows]
        spread = np.array([1.0 if m is None else entropy(m + 1e-9, base=len(m)) for m in maps])
        thirds = []
        for third in filter(len, np.array_split(np.argsort(spread), 3)):
            marks = ([self._own[Limits(0, count, c)][i] for i in third] for c in ("sage", "prefix"))
            lead, error = self._judge.lead(*marks)
            thirds.append({"entropy": float(spread[third].mean()), "lead": lead, "error": error})
        return thirds

    def _overall(self, marks: list[Any]) -> float:
        own = dict(zip(self.places, marks, strict=True))
        return self._judge.score([own.get(p, m) for p, m in enumerate(self._trial.local_marks)])

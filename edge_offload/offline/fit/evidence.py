"""Which composer is best under each limit, and whether its evidence is worth sending."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from edge_offload.evidence.compose import Method, Refused
from edge_offload.offline.fit.calibration import choice_marks, fit_choice
from edge_offload.offline.study import Row, Study, progress
from edge_offload.profile import Choice, EvidenceRow, Profile
from edge_offload.routing.events import Limits

_CARRIED_ON = 2  # the best methods at the first limit, which are then tried at the others
_LEAST_GAIN = 0.1
_LEAST_ANSWERED = 0.9


def fit_evidence(
    study: Study, rows: Sequence[Row], profile: Profile
) -> tuple[list[EvidenceRow], list[EvidenceRow], dict[str, Any]]:
    """The tables by bytes and by patches, and the scores behind them."""
    judge, contest = study.judge, _Contest(study, rows, profile)
    # Without a limit in bytes the codec hardly matters, so the quickest one is used.
    shapes = dict.fromkeys(method.partition("/")[0] + "/jpeg" for method in judge.methods)
    by_bytes = contest.table("max_request_bytes", judge.byte_limits, list(judge.methods))
    by_patches = contest.table("patch_budget", judge.patch_limits, list(shapes))
    return by_bytes, by_patches, contest.scores


class _Contest:
    def __init__(self, study: Study, rows: Sequence[Row], profile: Profile) -> None:
        self._study, self._rows = study, rows
        finisher, judge = study.finisher(profile), study.judge
        self._local = [judge.mark(finisher.local(r.local, r.seen.quality), r.truth) for r in rows]
        full = choice_marks(study, profile.unlimited, rows, [r.server.answer for r in rows], True)
        self._most = max(self._lead(full), 0.1)
        self.scores: dict[str, Any] = {"local": judge.score(self._local), "full": judge.score(full)}

    def table(self, name: str, limits: Sequence[int], methods: list[str]) -> list[EvidenceRow]:
        table = []
        for limit in limits:
            tried = (self._measure(method, name, limit) for method in methods)
            choices = sorted(filter(None, tried), key=lambda choice: -choice.gain)
            useful = bool(choices) and choices[0].gain >= _LEAST_GAIN
            table.append(EvidenceRow(limit, choices or [Choice(methods[0], 0, 0)], useful))
            if choices and len(methods) > _CARRIED_ON:
                methods = [choice.method for choice in choices[:_CARRIED_ON]]
                if all(Method.parse(method).needs_local for method in methods):
                    methods[-1] = f"full/{Method.parse(methods[0]).codec}"  # for skipped frames
        return sorted(table, key=lambda row: row.limit)

    def _measure(self, method: str, name: str, limit: int) -> Choice | None:
        study, limits = self._study, Limits(**{name: limit})  # type: ignore[arg-type]
        places, answers = [], []
        for place, row in enumerate(progress(self._rows, f"{method} at {name} {limit}")):
            try:
                answers.append(study.offload(row, method, limits).answer)
                places.append(place)
            except Refused:
                continue
        if len(places) < _LEAST_ANSWERED * len(self._rows):
            return None
        rows = [self._rows[place] for place in places]
        choice, gains, scores = fit_choice(study, method, rows, answers, len(rows)), [], []
        for has_local in (True, False):
            own = dict(
                zip(places, choice_marks(study, choice, rows, answers, has_local), strict=True)
            )
            marks = [own.get(place, local) for place, local in enumerate(self._local)]
            gains.append(self._lead(marks) / self._most)
            scores.append(study.judge.score(marks))
        self.scores[f"{name} {limit} {method}"] = {"merged": scores[0], "alone": scores[1]}
        return replace(choice, gain=gains[0], gain_alone=gains[1])

    def _lead(self, marks: Sequence[Any]) -> float:
        """Points over the local model. The summed rewards are a second, smoother estimate of it."""
        judge = self._study.judge
        lead = judge.score(marks) - judge.score(self._local)
        return min(lead, (lead + float(judge.rewards(self._local, marks).sum())) / 2)

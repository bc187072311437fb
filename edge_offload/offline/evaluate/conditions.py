"""What adapting to bad images achieves, and how well scores and calibration hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from edge_offload.answer import Answer, areas
from edge_offload.media.picture import Picture
from edge_offload.offline.evaluate.routing import spearman
from edge_offload.offline.quality import degrade
from edge_offload.offline.quality.conditions import REPORTED, Case, degraded, mixture
from edge_offload.offline.study import Row, Study, progress
from edge_offload.profile import Profile
from edge_offload.quality.calibration import Calibration
from edge_offload.quality.chooser import Chooser
from edge_offload.quality.recipes import passes
from edge_offload.quality.scores import thumbnail

_BINS = 10


def evaluate_conditions(study: Study, rows: Sequence[Row], sample: int) -> dict[str, Any]:
    some = [rows[place] for place in np.random.default_rng(0).permutation(len(rows))[:sample]]
    table = {"clean": _on_and_off(study, [(row.sample, row.truth) for row in rows], "clean")}
    for condition, strength in REPORTED.items():
        cases = [degraded(row, condition, strength) for row in some]
        table[condition] = {"strength": strength, **_on_and_off(study, cases, condition)}
    mixed = [*some, *study.observe_cases(mixture(some), study.pair.profile)]
    return {
        "by_condition": table,
        "score_correlation": _correlations(study, some, rows),
        "calibration": _calibration(study, mixed, study.pair.profile),
    }


def _on_and_off(study: Study, cases: Sequence[Case], name: str) -> dict[str, Any]:
    profile, judge = study.pair.profile, study.judge
    finisher, on, off, used = study.finisher(profile), [], [], []
    for sample, truth in progress(cases, name):
        picture = sample.load()
        chooser = Chooser(study.scorer, profile.local_recipes, ())
        seen = chooser.assess(picture, True, study.values["max_passes"])
        on.append(
            judge.mark(finisher.local(study.local(picture, seen.local_recipe), seen.quality), truth)
        )
        off.append(judge.mark(study.local(picture), truth))
        used.append(seen.local_recipe)
    lead, error = judge.lead(on, off)
    return {
        "frames": len(cases),
        "off": judge.score(off),
        "on": judge.score(on),
        "lead": lead,
        "error": error,
        "passes": float(np.mean([passes(recipe) for recipe in used])),
        "recipes": {recipe or "none": used.count(recipe) for recipe in sorted(set(used))},
    }


def _correlations(study: Study, some: Sequence[Row], rows: Sequence[Row]) -> dict[str, Any]:
    """With true strength, under kinds of degradation that the scores were not trained on."""
    random, found = np.random.default_rng(0), {}
    for name, kinds in degrade.HELD_OUT.items():
        strengths, scores = random.uniform(0, 1, len(some)), []
        for place, row in enumerate(some):
            pixels = row.sample.load().at_most(640).pixels
            changed = kinds[place % len(kinds)](pixels, strengths[place], random)
            scores.append(getattr(study.scorer.score(thumbnail(Picture(changed))), name))
        found[name] = spearman(scores, strengths)
    if sized := [row for row in rows if len(row.truth.boxes)]:
        smallness = [-areas(row.truth.boxes).max() for row in sized]
        found["distance"] = spearman([row.seen.quality.distance for row in sized], smallness)
    return found


def _calibration(study: Study, rows: Sequence[Row], profile: Profile) -> dict[str, Any]:
    finisher = study.finisher(profile)
    local = [row.local.bare() for row in rows]
    single = Calibration((profile.measured.get("global_log_temperature", 0.0), 0, 0, 0, 0))
    server = [finisher.cloud(row.server.answer, None, profile.unlimited, None) for row in rows]

    def reliability(answers: Sequence[Answer], calibration: Calibration) -> dict[str, Any]:
        judged = [
            study.judge.outcomes(
                raw, calibration.apply(study.task, raw, row.seen.quality), row.truth
            )
            for row, raw in zip(rows, answers, strict=True)
        ]
        return _reliability(*(np.concatenate(column) for column in zip(*judged, strict=True)))

    return {
        "local, raw": reliability(local, Calibration()),
        "local, one temperature": reliability(local, single),
        "local, calibrated": reliability(local, profile.local_calibration),
        "server, raw": reliability(server, Calibration()),
        "server, calibrated": reliability(server, profile.unlimited.calibration_alone),
    }


def _reliability(scores: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    """The expected calibration error over bins of equal width, and the diagram's points."""
    place = np.minimum((scores * _BINS).astype(int), _BINS - 1)
    count, claimed, found = (np.bincount(place, w, _BINS) for w in (None, scores, right))
    used = count > 0
    return {
        "ece": float(np.abs(claimed - found).sum() / max(len(scores), 1)),
        "confidence": (claimed[used] / count[used]).tolist(),
        "accuracy": (found[used] / count[used]).tolist(),
    }

"""A temperature that depends on the image's condition."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from edge_offload.answer import Answer
from edge_offload.quality.scores import Quality
from edge_offload.tasks import Task

Weights = tuple[float, float, float, float, float]  # a constant, then one for each score
_NONE: Weights = (0.0, 0.0, 0.0, 0.0, 0.0)


def terms(quality: Quality) -> np.ndarray:
    return np.array([1.0, *quality[:4]])


class Calibration(Struct, frozen=True):
    """log T(q), and an offset for boxes' logits, both linear in the quality scores q."""

    log_temperature: Weights = _NONE
    offset: Weights = _NONE

    def apply(self, task: Task, answer: Answer, quality: Quality) -> Answer:
        if self.log_temperature == self.offset == _NONE:
            return answer
        q = terms(quality)
        return task.calibrate(
            answer, float(np.exp(q @ self.log_temperature)), float(q @ self.offset)
        )

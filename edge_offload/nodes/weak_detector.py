"""The node `weak_detector`: the local model."""

from __future__ import annotations

import logging
import time
from functools import partial

import numpy as np

import edge_offload.msg as msg
from edge_offload.errors import UserError, one_line
from edge_offload.media.picture import Picture
from edge_offload.models.adapters import Model
from edge_offload.models.load import load_model
from edge_offload.nodes import pixels
from edge_offload.nodes.convert import answer_message, card_message
from edge_offload.nodes.stage import LATCHED, Health, Stage
from edge_offload.nodes.worker import Worker
from edge_offload.pair import resolve
from edge_offload.quality import recipes

log = logging.getLogger(__name__)


class WeakDetector(Stage):
    shares_cores = False  # with a busy server, which `run` knows of

    def connect(self) -> None:
        self._model: Model | None = None
        self._worker, self._last_ms, self._error = Worker(self), 0.0, ""
        self._replies = self.outlet(msg.Reply, "local_replies")
        self._info = self.outlet(msg.ModelInfo, "local_model", LATCHED)
        self.inlet(msg.LocalJob, "local_jobs", self._on_job)

    def load(self) -> None:
        pair = resolve(self.values)
        model = load_model(pair.local, pair.task.name, pair.runtime(self.values, self.shares_cores))
        if reason := pair.mismatch(model.card, "local"):
            raise UserError(reason)
        model.predict(Picture(np.zeros((480, 640, 3), np.uint8)))  # the first call is slow
        self._task, self._model = pair.task, model
        self._info.publish(card_message(model.card))

    def unload(self) -> None:
        self._model = None

    def health(self) -> Health:
        model = self._model
        assert model is not None
        facts = {
            "model": model.card.identity,
            "provider": model.provider,
            "precision": model.precision,
            "last_pass_ms": self._last_ms,
        }
        return Health(facts, self._error or model.warning)

    def _on_job(self, job: msg.LocalJob) -> None:
        self._worker.put(partial(self._answer, job, pixels.take(job.frame.pixels)), job.urgent)

    def _answer(self, job: msg.LocalJob, picture: Picture | None) -> None:
        reply, start, model = msg.Reply(ticket=job.ticket), time.monotonic(), self._model
        if model is None or picture is None:
            reply.error = "weak_detector is not configured"
        else:
            try:
                answer = recipes.predict(model, self._task, picture, job.frame.local_recipe)
                reply.answer = answer_message(answer)
            except Exception as error:  # onnxruntime's errors share no narrower base
                reply.error = f"the local model failed: {one_line(error)}"
        reply.elapsed_ms = self._last_ms = 1000 * (time.monotonic() - start)
        self._error = reply.error
        self.hand_over(self._replies, "router", reply)

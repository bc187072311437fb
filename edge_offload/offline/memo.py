"""Model outputs kept on disk, so that a killed fit resumes and a second one is quick."""

from __future__ import annotations

import copy
import hashlib
import io
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from edge_offload.answer import Answer
from edge_offload.media.picture import Picture
from edge_offload.models.adapters import Model
from edge_offload.models.cache import cache_folder


class Memo:
    """Answers by the hash of exactly what was asked, so a changed input is never answered stale."""

    def __init__(self) -> None:
        cache_folder().mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(cache_folder() / "outputs-v1.db", 60, isolation_level=None)
        self._db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
            "CREATE TABLE IF NOT EXISTS answers (question BLOB PRIMARY KEY, answer BLOB)"
        )

    def answer(self, question: Sequence[bytes], compute: Callable[[], Answer]) -> Answer:
        digest = hashlib.sha256()
        for part in question:
            digest.update(part)
        key = digest.digest()
        if row := self._db.execute(
            "SELECT answer FROM answers WHERE question=?", (key,)
        ).fetchone():
            arrays = dict(np.load(io.BytesIO(row[0])))
            return Answer(arrays.pop("scores"), arrays.pop("classes"), arrays.pop("boxes"), arrays)
        answer, buffer = compute(), io.BytesIO()
        arrays = {"scores": answer.scores, "classes": answer.classes, "boxes": answer.boxes}
        np.savez(buffer, **arrays, **answer.inner)  # type: ignore[arg-type]
        self._db.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", (key, buffer.getvalue()))
        return answer


def remember(model: Model, memo: Memo, bare: bool = False) -> Model:
    """A model that answers from the memo where it can.

    Tokens are too large to keep, and `bare` drops the other inner features too.
    """
    compute = model.run

    def one(feed: dict[str, np.ndarray], picture: Picture) -> Answer:
        shapes = [value.shape for value in feed.values()]
        name = (
            f"{model.fingerprint} {model.provider} {bare} {shapes} {picture.width / picture.height}"
        )
        question = [name.encode(), *(value.tobytes() for value in feed.values())]

        def ask() -> Answer:
            (answer,) = compute([(feed, picture)])
            inner = {key: value for key, value in answer.inner.items() if key != "tokens"}
            return replace(answer, inner={} if bare else inner)

        return memo.answer(question, ask)

    twin = copy.copy(model)
    twin.run = lambda jobs: [one(*job) for job in jobs]  # type: ignore[method-assign]
    return twin

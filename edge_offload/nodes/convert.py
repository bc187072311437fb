"""Between our messages and the library's own types."""

from __future__ import annotations

import array
from dataclasses import asdict
from typing import Any

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

import edge_offload.msg as msg
from edge_offload.answer import Answer
from edge_offload.models.card import ModelCard
from edge_offload.quality.scores import Quality
from edge_offload.routing.events import Limits


def _packed(values: np.ndarray, code: str) -> array.array[Any]:
    """Anything but an `array` would be checked by rclpy element by element."""
    return array.array(code, values.astype(code, copy=False).tobytes())


def answer_message(answer: Answer) -> msg.Answer:
    return msg.Answer(
        scores=_packed(answer.scores, "f"),
        classes=_packed(answer.classes, "i"),
        boxes=_packed(answer.boxes, "f"),
        inner=[
            msg.Tensor(name=name, shape=list(value.shape), data=_packed(value, "f"))
            for name, value in answer.inner.items()
        ],
    )


def answer_of(message: msg.Answer) -> Answer:
    return Answer(
        np.array(message.scores, np.float32),
        np.array(message.classes, np.int32),
        np.array(message.boxes, np.float32).reshape(-1, 4),
        {t.name: np.array(t.data, np.float32).reshape(tuple(t.shape)) for t in message.inner},
    )


def quality_message(quality: Quality) -> msg.Quality:
    return msg.Quality(**quality._asdict())


def quality_of(message: msg.Quality) -> Quality:
    return Quality(*(getattr(message, name) for name in Quality._fields))


def limits_message(limits: Limits) -> msg.Limits:
    return msg.Limits(**asdict(limits))


def limits_of(message: msg.Limits) -> Limits:
    return Limits(message.max_request_bytes, message.patch_budget, message.composer, message.sage_k)


def card_message(card: ModelCard) -> msg.ModelInfo:
    return msg.ModelInfo(
        task=card.task, identity=card.identity, side=card.side, labels=list(card.labels)
    )


def card_of(message: msg.ModelInfo) -> ModelCard:
    return ModelCard(message.task, message.identity, message.side, tuple(message.labels))


def image_message(pixels: np.ndarray, header: Any = None) -> Image:
    height, width, _ = pixels.shape
    image = Image(
        header=header or Header(), height=height, width=width, encoding="bgr8", step=3 * width
    )
    image.data.frombytes(np.ascontiguousarray(pixels).data.cast("B"))
    return image


def stamp_ns(header: Any) -> int:
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec)


def row_of(result: msg.Result) -> dict[str, Any]:
    """A result as its line of `results.jsonl`."""
    row: dict[str, Any] = {"index": result.index, "stamp_ns": stamp_ns(result.header)}
    row |= {"file": result.file} if result.file else {}
    row |= {"route": result.route, **({"reason": result.reason} if result.reason else {})}
    for name in ("offloaded", "weak_ran", "uplink_bytes", "patches", "evidence", "recipe"):
        row[name] = getattr(result, name)
    stages = result.stages.get_fields_and_field_types()
    return row | {
        "disturbed": result.disturbed,
        "budget": result.budget,
        "size": [result.width, result.height],
        "latency_ms": round(result.latency_ms, 2),
        "stages_ms": {name: round(getattr(result.stages, name), 2) for name in stages},
        "quality": {name: round(getattr(result.quality, name), 4) for name in Quality._fields[:4]},
        "tier": result.tier,
        "guidance": result.guidance,
        "guidance_code": result.guidance_code,
        **findings_row(result.detections, result.classes),
    }


def findings_row(detections: list[msg.Detection], classes: list[msg.ClassScore]) -> dict[str, Any]:
    return {
        "detections": [
            {"label": d.label, "score": _score(d), "box": [round(x, 2) for x in d.box.tolist()]}
            for d in detections
        ],
        "classes": [{"label": c.label, "index": c.index, "score": _score(c)} for c in classes],
    }


def _score(found: Any) -> float:
    return round(float(found.score), 6)

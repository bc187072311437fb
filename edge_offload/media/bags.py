"""The camera images in a bag."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import zstandard
from rosbags.typesys import Stores, get_typestore

from edge_offload.errors import UserError, one_line
from edge_offload.media import encodings
from edge_offload.media.encodings import BadImage
from edge_offload.media.picture import Picture
from edge_offload.media.recordings import Record, Recording, open_recordings
from edge_offload.media.source import Shot, Source

log = logging.getLogger(__name__)
_store = cache(get_typestore)


def open_bag(path: Path, topic: str) -> Source:
    parts = open_recordings(path)
    counts: dict[str, int] = {}
    for part in parts:
        for name, count in part.image_topics.items():
            counts[name] = counts.get(name, 0) + count
    chosen = _choose(path, parts, sorted(name for name in counts if counts[name]), topic)
    return Source(lambda: map(_shot, _records(path, parts, chosen)), counts[chosen])


def _choose(path: Path, parts: list[Recording], topics: list[str], wanted: str) -> str:
    if not topics:
        others = sorted({name for part in parts for name in part.topics})
        raise UserError(f"{path} has no images; its topics are: {', '.join(others) or 'none'}")
    if wanted:
        for name in topics:
            if name.lstrip("/") == wanted.lstrip("/"):
                return name
        raise UserError(f"{path} has no images on '{wanted}'; it has them on: {', '.join(topics)}")
    unusable = {name: why for name in topics if (why := _unusable(path, parts, name))}
    usable = [name for name in topics if name not in unusable]
    if not usable:
        found = ", ".join(f"{name} ({encoding})" for name, encoding in unusable.items())
        raise UserError(f"{path} has no camera images in a supported encoding, only: {found}")
    if len(usable) > 1:
        raise UserError(
            f"{path} has several image topics; pick one with --topic: {', '.join(usable)}"
        )
    return usable[0]


def _unusable(path: Path, parts: list[Recording], topic: str) -> str:
    """The topic's encoding, if its first message is no camera image."""
    try:
        message = _deserialize(next(_records(path, parts, topic)))
    except (BadImage, StopIteration):
        return ""  # one damaged frame says nothing of the rest
    return "" if encodings.is_camera_image(message) else encodings.encoding_of(message)


def _records(path: Path, parts: list[Recording], topic: str) -> Iterator[Record]:
    for part in parts:
        try:
            yield from part.records(topic) if part.image_topics.get(topic) else ()
        except Exception as error:  # damage surfaces as errors of sqlite, zstd, struct and more
            log.warning("%s is damaged, and the rest of it is skipped: %s", path, one_line(error))


def _deserialize(record: Record) -> Any:
    try:
        if record.ros1:
            return _store(Stores.ROS1_NOETIC).deserialize_ros1(record.data, record.type)
        data = record.data
        if data[:4] == zstandard.FRAME_HEADER:  # one file of a bag that compresses each message
            data = zstandard.ZstdDecompressor().stream_reader(data).read(encodings.MAX_FILE_BYTES)
        return _store(Stores.ROS2_HUMBLE).deserialize_cdr(data, record.type)
    except Exception as error:  # the generated readers raise whatever the bytes lead to
        raise BadImage(f"the message is corrupt: {one_line(error)}") from None


def _shot(record: Record) -> Shot:
    try:
        message = _deserialize(record)
    except BadImage as error:
        return Shot(partial(_fail, error), record.time_ns, record.time_ns)
    stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
    load = partial(encodings.from_message, message)
    return Shot(load, stamp_ns, record.time_ns, message.header.frame_id)


def _fail(error: BadImage) -> Picture:
    raise error

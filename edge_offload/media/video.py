"""Video files, camera devices and streams, through OpenCV."""

from __future__ import annotations

import itertools
import logging
import os
import re
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2

from edge_offload.errors import UserError
from edge_offload.media.encodings import BadImage, check_size
from edge_offload.media.picture import Picture
from edge_offload.media.source import Shot, Source

_TIMEOUT_MS = 3000
_RETRY_S = 0.5
log = logging.getLogger(__name__)

# Their own messages would come before ours, and say less.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
getattr(cv2.utils, "logging", cv2).setLogLevel(0)


def open_video(path: Path) -> Source:
    def capture() -> cv2.VideoCapture:
        return cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)

    probe = capture()
    width, height = (
        int(probe.get(key)) for key in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
    )
    if width > 0:
        try:
            check_size(width, height)
        except BadImage as error:
            raise UserError(f"{path}: {error}") from None
    # FFmpeg would draw a text file as if it were a terminal.
    is_text = int(probe.get(cv2.CAP_PROP_FOURCC)) == int.from_bytes(b"ansi", "little")
    if is_text or not probe.grab():
        raise UserError(f"{path} is not a bag, a picture or a video that can be read")
    total = max(0, int(probe.get(cv2.CAP_PROP_FRAME_COUNT)))

    def shots() -> Iterator[Shot]:
        video = capture()
        for count in itertools.count():
            read, pixels = video.read()
            if not read:
                if count < 0.98 * total - 2:
                    log.warning("%s ends after %d of its %d frames", path, count, total)
                return
            stamp = max(0, round(video.get(cv2.CAP_PROP_POS_MSEC) * 1e6))
            yield Shot(partial(Picture, pixels), stamp, stamp)

    return Source(shots, total)


def open_live(address: str) -> Source:
    """A camera device or a stream. It is reopened whenever it is lost."""
    name = re.sub(r"(?<=://)[^/]*@", "", address)  # without a password

    def capture() -> cv2.VideoCapture:
        if "://" not in address:
            return cv2.VideoCapture(int(address) if address.isdecimal() else address, cv2.CAP_V4L2)
        limits = [
            cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
            _TIMEOUT_MS,
            cv2.CAP_PROP_READ_TIMEOUT_MSEC,
            _TIMEOUT_MS,
        ]
        return cv2.VideoCapture(address, cv2.CAP_FFMPEG, limits)

    def shots() -> Iterator[Shot | None]:
        warned = False
        while True:
            camera = capture()
            while (frame := camera.read())[0]:
                warned, now = False, time.time_ns()
                yield Shot(partial(Picture, frame[1]), now, now)
            camera.release()
            if not warned:
                log.warning("no frames from %s; trying again until there are", name)
                warned = True
            yield None
            time.sleep(_RETRY_S)

    return Source(shots, live=True)

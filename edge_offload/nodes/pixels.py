"""Frames between nodes: as arrays to another process, as a handle within this one."""

from __future__ import annotations

import itertools
import threading

import numpy as np

import edge_offload.msg as msg
from edge_offload.media.picture import Picture

_MOST_LENT = 256  # far more than is ever on its way; it bounds what lost messages can leak
_lent: dict[int, Picture] = {}
_handles = itertools.count(1)
_lock = threading.Lock()


def lend(picture: Picture, same_process: bool) -> msg.Pixels:
    pixels = msg.Pixels(width=picture.width, height=picture.height)
    if same_process:
        with _lock:
            pixels.handle = next(_handles)
            _lent[pixels.handle] = picture
            _lent.pop(pixels.handle - _MOST_LENT, None)
    else:
        pixels.bgr.frombytes(np.ascontiguousarray(picture.pixels).data.cast("B"))
        pixels.encoded.frombytes(picture.encoded)
    return pixels


def take(pixels: msg.Pixels) -> Picture | None:
    """The picture, once; None if the message has none."""
    if pixels.handle:
        with _lock:
            return _lent.pop(pixels.handle, None)
    if not len(pixels.bgr):
        return None
    array = np.frombuffer(pixels.bgr, np.uint8).reshape(pixels.height, pixels.width, 3)
    return Picture(array, pixels.encoded.tobytes())

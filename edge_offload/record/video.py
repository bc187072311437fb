"""The overlay as an MP4 file."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from edge_offload.errors import UserError
from edge_offload.files import check_output
from edge_offload.media.picture import resize

_TIMED_FRAMES = 8  # from whose stamps the frame rate is taken
_USUAL_RATE = 10.0


def check_video(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() != ".mp4" or path.is_dir():
        raise UserError(f"the video {path} must be a file whose name ends in .mp4")
    if path.exists() and not overwrite:
        raise UserError(f"{path} exists already; name another file, or pass --overwrite")
    check_output(path.parent, (), overwrite)


class VideoFile:
    """It has the first frame's size; other sizes are fitted into that."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        check_video(path, overwrite)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._first: list[tuple[np.ndarray, int]] = []
        self._writer: cv2.VideoWriter | None = None

    def add(self, pixels: np.ndarray, stamp_ns: int) -> None:
        if self._writer is not None:
            self._writer.write(self._fitted(pixels))
            return
        self._first.append((pixels, stamp_ns))
        if len(self._first) == _TIMED_FRAMES:
            self._open()

    def close(self) -> None:
        if self._first:
            self._open()
        if self._writer is not None:
            self._writer.release()
            if not cv2.VideoCapture(str(self._path.resolve())).isOpened():  # it reports no errors
                raise UserError(f"{self._path} was not written whole; is the disk full?")

    def _open(self) -> None:
        first, self._first = self._first, []
        span = (first[-1][1] - first[0][1]) / 1e9
        rate = (len(first) - 1) / span if span > 0 else _USUAL_RATE
        self._size = tuple(max(16, side // 2 * 2) for side in first[0][0].shape[1::-1])
        code = cv2.VideoWriter.fourcc(*"mp4v")
        rate = round(min(max(rate, 1), 120), 2)
        self._writer = cv2.VideoWriter(str(self._path.resolve()), code, rate, self._size)
        if not self._writer.isOpened():
            raise UserError(f"cannot write the video {self._path}")
        for pixels, _ in first:
            self._writer.write(self._fitted(pixels))

    def _fitted(self, pixels: np.ndarray) -> np.ndarray:
        width, height = self._size
        scale = min(width / pixels.shape[1], height / pixels.shape[0])
        size = max(1, round(scale * pixels.shape[1])), max(1, round(scale * pixels.shape[0]))
        canvas = np.zeros((height, width, 3), np.uint8)
        left, top = (width - size[0]) // 2, (height - size[1]) // 2
        canvas[top : top + size[1], left : left + size[0]] = resize(pixels, size, cv2.INTER_LINEAR)
        return canvas

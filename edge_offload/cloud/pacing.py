"""Adapting to the link: fewer and smaller requests when answers come late. No I/O."""

from __future__ import annotations

_SLOW = 0.6  # of the time allowed
_QUICK = 0.35
_FIRST_WINDOW = 2.0
_SMOOTHING = 0.2
_LEAST_BYTES = 256


class Pacer:
    """Additive increase and multiplicative decrease, of the requests in flight and their size."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._window = min(_FIRST_WINDOW, most)
        self._size = 0.0
        self._ping_s = 0.0
        self.round_trip_s = 0.0
        self.throughput_kbps = 0.0

    @property
    def window(self) -> int:
        return int(self._window)

    @property
    def max_request_bytes(self) -> int:
        return int(self._size)

    def pinged(self, seconds: float) -> None:
        """The shortest recent ping is the link's own delay."""
        self._ping_s = min(seconds, 1.1 * self._ping_s or seconds)

    def answered(self, size: int, seconds: float, busy_s: float, allowed_s: float) -> None:
        sending_s = max(seconds - busy_s - self._ping_s, 1e-3)
        self.round_trip_s += (
            _SMOOTHING * (seconds - self.round_trip_s) if self.round_trip_s else seconds
        )
        rate = size / 125 / sending_s
        self.throughput_kbps += (
            _SMOOTHING * (rate - self.throughput_kbps) if self.throughput_kbps else rate
        )
        if seconds > _SLOW * allowed_s:
            self._back_off(size if sending_s > _QUICK * allowed_s else 0)
            return
        if seconds < _QUICK * allowed_s or self._window < _FIRST_WINDOW:
            self._window = min(self._window + 1 / self._window, self._most)
        if self._size and sending_s < _QUICK * allowed_s / 2:
            self._size = 0.0 if self._size > 4 * size else 1.15 * self._size

    def missed(self, size: int) -> None:
        """No answer in time. Whether the link or the server is slow can't be told, so ease both."""
        self._back_off(size // 2)

    def _back_off(self, size: int) -> None:
        self._window = max(1.0, self._window / 2)
        if size:
            self._size = max(_LEAST_BYTES, min(self._size or size, 0.7 * size))

"""A TCP proxy on loopback that is as slow and as broken as it is told to be."""

from __future__ import annotations

import contextlib
import queue
import random
import socket
import threading
import time

from edge_offload.cloud.security import split_address

_CHUNK = 2048


class ShapedLink:
    """The attributes may change at any time. `mode` is `up`, `cut`, `silent` or `garbage`."""

    def __init__(self, target: str) -> None:
        self.target = target
        self.delay_s, self.kbps, self.mode = 0.0, 0.0, "up"
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._open: set[socket.socket] = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def mend(self) -> None:
        self.delay_s, self.kbps, self.mode = 0.0, 0.0, "up"

    def cut(self) -> None:
        self.mode = "cut"
        self._end(*self._open)

    def close(self) -> None:
        self._end(self._listener, *self._open)

    def _end(self, *ends: socket.socket) -> None:
        for end in ends:
            self._open.discard(end)
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._join(self._listener.accept()[0])

    def _join(self, robot: socket.socket) -> None:
        try:
            if self.mode == "cut":
                raise ConnectionRefusedError
            server = socket.create_connection(split_address(self.target))
        except OSError:
            self._end(robot)
            return
        self._open |= {robot, server}
        for source, sink in ((robot, server), (server, robot)):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            flying: queue.Queue[tuple[float, bytes]] = queue.Queue()
            reading, writing = (source, flying, source is robot), (sink, flying, source)
            threading.Thread(target=self._read, args=reading, daemon=True).start()
            threading.Thread(target=self._write, args=writing, daemon=True).start()

    def _read(self, source: socket.socket, flying: queue.Queue, uplink: bool) -> None:
        noise, free_at = random.Random(0), 0.0
        with contextlib.suppress(OSError):
            while data := source.recv(_CHUNK if self.kbps else 1 << 16):
                if uplink and self.kbps:
                    free_at = max(free_at, time.monotonic() - 0.005) + len(data) / 125 / self.kbps
                    time.sleep(max(0.0, free_at - time.monotonic()))
                if self.mode == "garbage" and not uplink:
                    data = noise.randbytes(len(data))
                flying.put((time.monotonic() + self.delay_s, data))
        flying.put((0.0, b""))

    def _write(self, sink: socket.socket, flying: queue.Queue, source: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while (packet := flying.get())[1]:
                time.sleep(max(0.0, packet[0] - time.monotonic()))
                while self.mode == "silent" and sink in self._open:
                    time.sleep(0.02)
                sink.sendall(packet[1])
        self._end(sink, source)

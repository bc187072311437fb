"""A rosbag2 folder in MCAP that carries the definitions of our messages."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

_PUBLIC = (
    *("Result", "Detections", "Guidance", "RoutingDecision"),
    *("Detection", "ClassScore", "Limits", "Quality", "Stages"),
)
Record = tuple[str, str, bytes]  # topic, message name, serialized message


class BagFile:
    """Messages are logged at their frame's stamp, so that they line up with the source bag."""

    def __init__(self, folder: Path, definitions: Path) -> None:
        self._store = get_typestore(Stores.ROS2_JAZZY)
        for name in _PUBLIC:
            text = (definitions / f"{name}.msg").read_text(encoding="utf-8")
            self._store.register(get_types_from_msg(text, f"edge_offload/msg/{name}"))
        self._writer = Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()
        self._connections: dict[str, Any] = {}
        self._time_ns = -1

    def add(self, stamp_ns: int, records: list[Record]) -> None:
        self._time_ns = max(stamp_ns, self._time_ns + 1)  # stamps may repeat, or jump back
        for topic, name, data in records:
            if topic not in self._connections:
                self._connections[topic] = self._writer.add_connection(
                    topic, f"edge_offload/msg/{name}", typestore=self._store
                )
            self._writer.write(self._connections[topic], self._time_ns, data)

    def close(self) -> None:
        self._writer.close()

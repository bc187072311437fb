"""A subscription to a camera's topic that follows its publishers' type and QoS."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from edge_offload.nodes.stage import valid_topic

_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
_DEPTH = 64  # frames are dropped by us, where they are counted, and not by the middleware
_SILENCE_S = 3.0


class ImageInput:
    def __init__(
        self, node: Node, topic: str, reliability: str, callback: Callable[[Any], None]
    ) -> None:
        self._node, self._reliability = node, reliability
        self._topic = valid_topic("image_topic", topic)
        self._callback = callback
        self._subscription: Any = None
        self._form: tuple[str, bool] | None = None  # the type, and whether it is reliable
        self._mismatch = False
        self._heard = time.monotonic()

    def follow(self, wanted: bool) -> None:
        """Subscribe as the publishers need, or not at all."""
        publishers = self._node.get_publishers_info_by_topic(self._topic) if wanted else []
        publishers = [found for found in publishers if found.topic_type in _TYPES]
        form = self._form if wanted else None
        if publishers:
            offered = all(
                found.qos_profile.reliability == ReliabilityPolicy.RELIABLE for found in publishers
            )
            reliable = offered if self._reliability == "auto" else self._reliability == "reliable"
            form, self._mismatch = (publishers[0].topic_type, reliable), reliable and not offered
        if not wanted:
            self._heard = time.monotonic()
        if form == self._form:
            return
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._form, self._subscription = form, None
        if form:
            policy = ReliabilityPolicy.RELIABLE if form[1] else ReliabilityPolicy.BEST_EFFORT
            self._subscription = self._node.create_subscription(
                _TYPES[form[0]],
                self._topic,
                self._hear,
                QoSProfile(depth=_DEPTH, reliability=policy),
            )

    def warning(self) -> str:
        name = self._node.resolve_topic_name(self._topic)
        if self._mismatch:
            return f"QoS mismatch on {name}: its publisher is best effort; set reliability to auto"
        if time.monotonic() - self._heard < _SILENCE_S:
            return ""
        ours = {self._node.resolve_topic_name(t) for t in ("overlay", "overlay/compressed")}
        topics = [
            topic
            for topic, types in sorted(self._node.get_topic_names_and_types())
            if _TYPES.keys() & types and topic not in ours and self._node.count_publishers(topic)
        ]
        return f"no frames on {name}; image topics with a publisher: {', '.join(topics) or 'none'}"

    def _hear(self, image: Any) -> None:
        self._heard = time.monotonic()
        self._callback(image)

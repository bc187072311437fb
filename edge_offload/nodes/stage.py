"""What the seven nodes share: their life cycle, heartbeats and diagnostics."""

from __future__ import annotations

import logging
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidTopicNameException
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.validate_topic_name import validate_topic_name

import edge_offload.msg as msg
from edge_offload.errors import UserError, one_line
from edge_offload.nodes.tunable import Tunable
from edge_offload.parameters.spec import Value

QUEUED = QoSProfile(depth=256)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_TICK_S = 0.2
_BEAT_S = 0.5
_SILENCE_S = 3.0  # after which a node in another process counts as dead
_REPORT_S = 1.0
_REPEAT_S = 30.0  # for a warning that still holds
_PAUSE_S = 5.0  # between any two warnings of one node
_here: set[tuple[str, str]] = set()  # the nodes of this process: pipeline and role
_inlets: dict[tuple[str, str], Callable[[Any], None]] = {}  # theirs, by pipeline and name
log = logging.getLogger(__name__)


def valid_topic(parameter: str, name: str) -> str:
    try:
        validate_topic_name(name)
    except InvalidTopicNameException:
        raise UserError(f"{parameter}: '{name}' is not a valid topic name") from None
    return name


@dataclass
class Health:
    facts: dict[str, Any] = field(default_factory=dict)
    warning: str = ""


class Stage(Tunable):
    """Subclasses make their topics in `connect`, and what is costly in `load`."""

    hears_peers = False

    def __init__(self, role: str, given: Mapping[str, Value], **options: Any) -> None:
        super().__init__(role, given, **options)
        self.active = self.closed = False
        self.failure: BaseException | None = None  # ends the process
        self.refusal: Exception | None = None  # why configuring failed
        self._prefix = self.resolve_topic_name(valid_topic("pipeline", self.values["pipeline"]))
        self._needed: list[Any] = []
        self._peers: dict[str, tuple[msg.Heartbeat, float]] = {}
        self._instance, self._beat, self._beat_at = 0, msg.Heartbeat(), 0.0
        self._reported_at, self._warning, self._warned_at = time.monotonic(), "", -_REPEAT_S
        self.announcing = threading.RLock()
        self._beats = self.create_publisher(msg.Heartbeat, f"{self._prefix}/heartbeat", 32)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.connect()
        if self.hears_peers:
            self.inlet(msg.Heartbeat, "heartbeat", self._hear)
        self.create_timer(_TICK_S, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))
        _here.add((self._prefix, role))

    # For subclasses to fill in

    def connect(self) -> None:
        raise NotImplementedError

    def load(self) -> None: ...

    def unload(self) -> None: ...

    def tick(self) -> None:
        """Called five times a second, and whenever this node or a peer changes its state."""

    def peer_replaced(self, role: str) -> None:
        """A peer has started anew, without what it held."""

    def can_work(self) -> bool:
        return True

    def wants(self) -> list[str]:
        return []

    def health(self) -> Health:
        return Health()

    # For subclasses to use

    def outlet(self, kind: type, name: str, qos: QoSProfile = QUEUED, needed: bool = True) -> Any:
        """A publisher to another node. This node is not ready until each `needed` one is heard."""
        publisher = self.create_publisher(kind, f"{self._prefix}/{name}", qos)
        self._needed += [publisher] * needed
        return publisher

    def inlet(
        self, kind: type, name: str, callback: Callable[[Any], None], qos: QoSProfile = QUEUED
    ) -> None:
        self.create_subscription(kind, f"{self._prefix}/{name}", callback, qos)
        _inlets[self._prefix, name] = callback

    def hand_over(self, outlet: Any, role: str, message: Any) -> None:
        """Publish to that node or, within this process, call it with the message itself.

        rclpy lacks rclcpp's intra-process path, and a hop through DDS costs half a millisecond.
        The callback runs on the caller's thread, so it must be quick and safe there.
        """
        if self.near(role):
            _inlets[self._prefix, outlet.topic.rpartition("/")[2]](message)
        else:
            outlet.publish(message)

    def near(self, role: str) -> bool:
        """Whether that node runs in this process."""
        return (self._prefix, role) in _here

    def peer(self, role: str) -> msg.Heartbeat:
        """That node's last heartbeat; one that is not ready, if it has gone silent."""
        beat, heard = self._peers.get(role, (None, 0.0))
        alive = beat and (self.near(role) or time.monotonic() - heard < _SILENCE_S)
        return beat if alive else _SILENT

    def spawn(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self.failure = None if self.closed else error

        thread = threading.Thread(target=guarded, name=self.role, daemon=True)
        thread.start()
        return thread

    # The life cycle

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        try:
            self.load()
        except Exception as error:  # rclpy would swallow it
            self.refusal = error
            if not self.values["autostart"]:
                log.error("%s: %s", self.role, one_line(error))
            return TransitionCallbackReturn.FAILURE
        self._instance = secrets.randbits(63)
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        return self._become(active=True)

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        return self._become(active=False)

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        self.unload()
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        self._become(active=False)
        return self.on_cleanup(state)

    def close(self) -> None:
        self._become(active=False)
        self.closed = True
        _here.discard((self._prefix, self.role))
        self.unload()

    def _become(self, active: bool) -> TransitionCallbackReturn:
        self.active = active
        self.refresh()
        return TransitionCallbackReturn.SUCCESS

    # Heartbeats and diagnostics

    def _hear(self, beat: msg.Heartbeat) -> None:
        before = self._peers.get(beat.node, (_SILENT, 0.0))[0]
        self._peers[beat.node] = beat, time.monotonic()
        if before.instance not in (0, beat.instance):
            self.peer_replaced(beat.node)
        if before != beat:
            self.refresh()

    def refresh(self) -> None:
        """Act on a change of state now, and tell the peers."""
        with self.announcing:
            if self.closed:
                return
            self.tick()
            ready = self.active and self.can_work()
            ready = ready and all(outlet.get_subscription_count() for outlet in self._needed)
            beat = msg.Heartbeat(
                node=self.role, instance=self._instance, ready=ready, wants=self.wants()
            )
            if beat != self._beat or time.monotonic() - self._beat_at >= _BEAT_S:
                self._beat, self._beat_at = beat, time.monotonic()
                self._beats.publish(beat)

    def _tick(self) -> None:
        self.refresh()
        now = time.monotonic()
        if self.closed or now - self._reported_at < _REPORT_S - _TICK_S / 2:
            return
        self._reported_at = now
        health = self.health() if self.active else Health(warning="not active")
        pause = _REPEAT_S if health.warning == self._warning else _PAUSE_S
        if self.active and health.warning and now - self._warned_at >= pause:
            self._warning, self._warned_at = health.warning, now
            log.warning("%s", health.warning)
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if health.warning else DiagnosticStatus.OK,
            name=f"edge_offload: {self.get_fully_qualified_name()}",
            hardware_id=self.get_namespace(),
            message=health.warning or "ok",
            values=[KeyValue(key=key, value=_text(value)) for key, value in health.facts.items()],
        )
        report = DiagnosticArray(status=[status])
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)


_SILENT = msg.Heartbeat()


def _text(value: Any) -> str:
    return str(round(value, 3) if isinstance(value, float) else value)

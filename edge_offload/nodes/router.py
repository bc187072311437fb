"""The node `router`: messages and the clock in, the state machine's actions out."""

from __future__ import annotations

import itertools
import logging
import math
import secrets
import threading
import time
from functools import partial

import edge_offload.msg as msg
from edge_offload.errors import UserError
from edge_offload.models.card import ModelCard
from edge_offload.models.labels import Labels
from edge_offload.nodes import convert, pixels
from edge_offload.nodes.held import Held, findings
from edge_offload.nodes.stage import LATCHED, Health, Stage
from edge_offload.nodes.worker import Worker
from edge_offload.pair import resolve
from edge_offload.parameters.spec import Value
from edge_offload.routing import events as ev
from edge_offload.routing.arbiter import Arbiter
from edge_offload.routing.estimators import BEFORE_LOCAL, Estimators
from edge_offload.routing.finisher import Finisher
from edge_offload.routing.machine import Router
from edge_offload.routing.meter import Meter

_WORKERS = ("weak_detector", "composer", "cloud_bridge")
log = logging.getLogger(__name__)


class RouterNode(Stage):
    hears_peers = True

    def connect(self) -> None:
        self._lock = threading.Condition()
        self._machine: Router | None = None
        self._held: dict[int, Held] = {}
        self._tickets = itertools.count(secrets.randbits(62))  # no reply to a past life fits
        self._cards: dict[str, ModelCard] = {}
        self._status, self._link = msg.LinkStatus(), ev.Link(False)
        self._up: set[str] = set()
        self._next_index, self._offered, self._wake_at = 0, False, math.inf
        self._meter, self._worker = Meter(), Worker(self)
        self._rooms = self.outlet(msg.Room, "room")
        self._outcomes = self.outlet(msg.Outcome, "outcomes")
        self._early = self.outlet(msg.Outcome, "early")
        self._jobs = {
            "weak_detector": self.outlet(msg.LocalJob, "local_jobs"),
            "composer": self.outlet(msg.ComposeJob, "compose_jobs", needed=False),
        }
        self._decisions = self.create_publisher(msg.RoutingDecision, "routing", 256)
        self.inlet(msg.Frame, "frames", self._on_frame)
        self.inlet(msg.Reply, "local_replies", self._on_local)
        self.inlet(msg.Dispatch, "dispatches", self._on_dispatch)
        self.inlet(msg.Reply, "server_replies", self._on_server)
        for side in ("local", "server"):
            self.inlet(msg.ModelInfo, f"{side}_model", partial(self._on_model, side), LATCHED)
        self.create_subscription(msg.LinkStatus, "link", self._on_link, LATCHED)
        self.spawn(self._keep_time)

    def load(self) -> None:
        values = self.values
        pair = self._pair = resolve(values)
        self._arbiter = Arbiter(pair.profile)
        self._arbiter.check(values["policy"])
        self._estimators = Estimators(
            pair.task, pair.profile, pair.folder, pair.runtime(values), values["seed"]
        )
        if pair.folder is None:
            log.info(
                "these models have no profile, so frames are chosen by the policy gate; "
                "`edge-offload fit YOUR_BAG --out PROFILE` with the same models makes one"
            )
        with self._lock:
            self._machine = self._machine or Router(ev.Settings.of(values), self._arbiter)
            self._relabel()

    def vet(self, name: str, value: Value) -> None:
        if name == "policy":
            Arbiter(resolve(self.values).profile).check(str(value))

    def retuned(self) -> None:
        self._handle(ev.Settings.of(self.values))

    # Who is there

    def _missing(self) -> list[str]:
        """The nodes without which no frame is taken. A replay also waits for the link's news."""
        needed = ["output", *(_WORKERS if self.values["replay"] else _WORKERS[:1])]
        missing = [role for role in needed if role not in self._up]
        linked = self._status.tried and self._link.up == self._status.up
        return missing or ["cloud_bridge"] * (self.values["replay"] and not linked)

    def can_work(self) -> bool:
        return not self._missing()

    def tick(self) -> None:
        with self._lock:
            if self._machine is None:
                return
            before, self._up = self._up, {r for r in (*_WORKERS, "output") if self._reachable(r)}
            link = self._usable_link()
            if link != self._link:
                self._link = link
                self._handle(link)
            for role in before - self._up:
                if role in _WORKERS and not self.peer(role).instance:  # dead, not just inactive
                    self._handle(ev.WorkerLost(role))
            self._offered = False
            self._offer_room()

    def peer_replaced(self, role: str) -> None:
        if role == "quality":
            self._next_index = 0
        elif role in _WORKERS:
            self._handle(ev.WorkerLost(role))

    def _reachable(self, role: str) -> bool:
        heard = role not in self._jobs or self._jobs[role].get_subscription_count()
        return bool(self.peer(role).ready and heard) and (
            role != "weak_detector" or "local" in self._cards
        )

    def _usable_link(self) -> ev.Link:
        status = self._status
        if absent := [role for role in _WORKERS[1:] if role not in self._up]:
            return ev.Link(False, f"{absent[0]} is not running")
        up = status.up and "server" in self._cards
        return ev.Link(up, status.reason, status.window, status.max_request_bytes)

    def _on_link(self, status: msg.LinkStatus) -> None:
        self._status = status
        self.refresh()

    def _on_model(self, side: str, info: msg.ModelInfo) -> None:
        with self._lock:
            self._cards[side] = convert.card_of(info)
            if self._machine:
                self._relabel()
        self.refresh()

    def _relabel(self) -> None:
        for side, card in self._cards.items():
            if reason := self._pair.mismatch(card, side):
                raise UserError(f"the nodes were given different models: {reason}")
        names = (self._cards[s].labels if s in self._cards else () for s in ("local", "server"))
        self._finisher = Finisher(self._pair.task, self._pair.profile, Labels(*names))

    def health(self) -> Health:
        with self._lock:
            facts = self._meter.facts(time.monotonic()) | {"budget": self.values["budget"]}
            lost = self._missing() if self._next_index else []
        return Health(facts, f"waiting for {', '.join(lost)}" if lost else "")

    # Events

    def _on_frame(self, frame: msg.Frame) -> None:
        held = Held(frame, pixels.take(frame.pixels))
        with self._lock:
            if self._machine is None:
                return
            ticket = next(self._tickets)
            self._held[ticket] = held
            if not frame.route:
                self._next_index, self._offered = frame.index + 1, False
            if held.picture is None:
                reason = frame.reason or "the frame's pixels were lost"
                self._handle(ev.Rejected(ticket, frame.route or "error", reason))
            else:
                waited_s = (time.monotonic_ns() - frame.arrived_ns) / 1e9
                self._handle(ev.Admitted(ticket, convert.stamp_ns(frame.header), waited_s))

    def _on_local(self, reply: msg.Reply) -> None:
        with self._lock:
            if (held := self._held.get(reply.ticket)) and not reply.error:
                held.local, held.stages.local = convert.answer_of(reply.answer), reply.elapsed_ms
                shown = self._finisher.local(held.local, held.calibrate_for)
                held.local_findings = findings(shown, self._finisher)
                if "local" in self.peer("output").wants:
                    self._early.publish(held.outcome(ev.Finished(reply.ticket, "local")))
            self._handle(ev.LocalDone(reply.ticket, reply.error, reply.elapsed_ms / 1000))

    def _on_dispatch(self, news: msg.Dispatch) -> None:
        with self._lock:
            if held := self._held.get(news.ticket):
                held.dispatch, held.stages.compose = news, news.compose_ms
            self._handle(ev.Dispatched(news.ticket, news.size, news.refusal, news.by_link))

    def _on_server(self, reply: msg.Reply) -> None:
        with self._lock:
            held, error = self._held.get(reply.ticket), reply.error
            if held and held.job and not error:
                (limits, local), server = held.job, convert.answer_of(reply.answer)
                held.stages.server = reply.elapsed_ms
                choice = self._arbiter.choose(limits, local is not None)
                if server.classes.max(initial=0) < len(self._finisher.labels.from_server):
                    shown = self._finisher.cloud(server, local, choice, held.calibrate_for)
                    held.server_findings = findings(shown, self._finisher)
                else:
                    error = "the server's model changed while it held the frame"
            self._handle(ev.ServerDone(reply.ticket, error))

    def _estimate(self, ticket: int, name: str) -> None:
        if (held := self._held.get(ticket)) is None or held.picture is None:
            return
        start = time.monotonic()
        if name in BEFORE_LOCAL:
            score = self._estimators.before(name, held.frame.index, held.picture, held.quality)
        else:
            assert held.local is not None
            count = self._finisher.labels.local_count
            score = self._estimators.after(name, held.local, held.quality, count)
        held.stages.estimator += 1000 * (time.monotonic() - start)
        self._handle(ev.Scored(ticket, name, score))

    def _keep_time(self) -> None:
        with self._lock:
            while True:
                self._lock.wait(min(max(self._wake_at - time.monotonic(), 0.001), 60))
                if time.monotonic() >= self._wake_at:
                    self._wake_at = math.inf
                    self._handle(ev.Tick())

    # Actions

    def _handle(self, event: ev.Event) -> None:
        with self._lock:
            if self._machine is None or self.closed:
                return
            actions = self._machine.handle(event, time.monotonic())
            for later in [news for action in actions if (news := self._act(action))]:
                self._handle(later)
            self._offer_room()
            if (wake_at := self._machine.next_wake()) < self._wake_at:
                self._wake_at = wake_at
                self._lock.notify()

    def _act(self, action: ev.Action) -> ev.Event | None:
        ticket, held = action.ticket, self._held[action.ticket]
        match action:
            case ev.Estimate():
                self._worker.put(partial(self._estimate, ticket, action.estimator))
            case ev.RunLocal() if "weak_detector" not in self._up:
                return ev.LocalDone(ticket, "weak_detector is not running")
            case ev.RunLocal():
                frame = held.lent(self.near("weak_detector"))
                job = msg.LocalJob(ticket=ticket, frame=frame, urgent=action.urgent)
                self.hand_over(self._jobs["weak_detector"], "weak_detector", job)
            case ev.Compose():
                self._compose(held, action)
            case ev.Decision():
                self._decisions.publish(held.decide(action))
            case ev.Finished():
                outcome = self._held.pop(ticket).outcome(action)
                if held.picture and "pixels" in self.peer("output").wants:
                    outcome.pixels = pixels.lend(held.picture, self.near("output"))
                self._meter.note(action, time.monotonic())
                self.hand_over(self._outcomes, "output", outcome)
        return None

    def _compose(self, held: Held, action: ev.Compose) -> None:
        held.job = action.limits, held.local
        job = msg.ComposeJob(
            ticket=action.ticket,
            frame=held.lent(self.near("composer")),
            limits=convert.limits_message(action.limits),
            server_side=self._cards["server"].side,
            deadline_ns=round(action.deadline * 1e9),
        )
        if held.local is not None:
            job.has_local, job.local = True, convert.answer_message(held.local)
        self._jobs["composer"].publish(job)

    def _offer_room(self) -> None:
        assert self._machine is not None
        if self.active and not self._offered and self._machine.has_room() and self.can_work():
            self._offered = True
            self.hand_over(self._rooms, "quality", msg.Room(next_index=self._next_index))

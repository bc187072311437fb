"""The node `cloud_bridge`: the link to the server."""

from __future__ import annotations

import logging
import time
from collections import deque
from concurrent.futures import Future
from functools import partial

import edge_offload.msg as msg
from edge_offload.answer import Answer
from edge_offload.cloud.client import Client, LinkError, Status
from edge_offload.cloud.security import Security
from edge_offload.models.card import ModelCard
from edge_offload.nodes.convert import answer_message, card_message
from edge_offload.nodes.stage import LATCHED, Health, Stage
from edge_offload.pair import resolve

_NO_SERVER = Status(reason="no server is named", tried=True)
_RATE_WINDOW_S = 2.0
log = logging.getLogger(__name__)


class CloudBridge(Stage):
    def connect(self) -> None:
        self._client: Client | None = None
        self._card: ModelCard | None = None
        self._link = msg.LinkStatus()
        self._sent: deque[tuple[float, int]] = deque(maxlen=1024)
        self._dispatches = self.outlet(msg.Dispatch, "dispatches")
        self._replies = self.outlet(msg.Reply, "server_replies")
        self._info = self.outlet(msg.ModelInfo, "server_model", LATCHED)
        self._links = self.create_publisher(msg.LinkStatus, "link", LATCHED)
        self.inlet(msg.Request, "requests", self._on_request)

    def load(self) -> None:
        values, pair = self.values, resolve(self.values)
        files = (values[name] for name in ("tls_ca", "tls_cert", "tls_key", "token_file"))
        if addresses := values["server"].replace(",", " ").split():
            self._client = Client(
                addresses,
                Security.load(*files),
                lambda card: pair.mismatch(card, "server"),
                self._publish_link,
                values["max_in_flight"],
                patient=values["replay"],
            )
            self._client.start()

    def unload(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    def tick(self) -> None:
        if self.active:
            self._publish_link()

    def health(self) -> Health:
        link, since = self._link, time.monotonic() - _RATE_WINDOW_S
        recent = sum(size for sent, size in self._sent if sent >= since)
        facts = {
            "link": "up" if link.up else "down",
            "server": link.server,
            "round_trip_ms": link.round_trip_ms,
            "throughput_kbps": link.throughput_kbps,
            "uplink_kbps": recent / 125 / _RATE_WINDOW_S,
            "in_flight": self._client.in_flight if self._client else 0,
        }
        down = link.tried and not link.up
        return Health(facts, f"answering locally: {link.reason}" if down else "")

    def _publish_link(self) -> None:
        with self.announcing:
            client = self._client
            status = client.status if client else _NO_SERVER
            link = msg.LinkStatus(
                up=status.up, tried=status.tried, reason=status.reason, server=status.server
            )
            if client:
                pacer, replay = client.pacer, self.values["replay"]
                link.window = self.values["max_in_flight"] if replay else pacer.window
                link.max_request_bytes = pacer.max_request_bytes
                link.round_trip_ms = 1000 * pacer.round_trip_s
                link.throughput_kbps = pacer.throughput_kbps
            if status.card and status.card != self._card:
                self._card = status.card
                self._info.publish(card_message(status.card))
            if link.up and not self._link.up and self._link.tried:
                log.info("the link to %s is up", link.server)
            if link != self._link and not self.closed:
                self._link = link
                self._links.publish(link)

    def _on_request(self, request: msg.Request) -> None:
        dispatch = msg.Dispatch(
            ticket=request.ticket,
            evidence=request.evidence,
            patches=request.patches,
            compose_ms=request.compose_ms,
        )
        start, client = time.monotonic(), self._client
        left_s = request.deadline_ns / 1e9 - start
        reply: Future[Answer] = Future()
        try:
            if client is None or not self.active:
                raise LinkError("cloud_bridge is not active")
            if left_s <= 0:
                raise LinkError("the deadline passed before a request could leave")
            dispatch.size = client.send(request.payload.tobytes(), left_s, reply)
            self._sent.append((start, dispatch.size))
        except LinkError as error:
            dispatch.refusal, dispatch.by_link = str(error), True
        self._dispatches.publish(dispatch)
        reply.add_done_callback(partial(self._on_reply, request.ticket, start))

    def _on_reply(self, ticket: int, start: float, done: Future[Answer]) -> None:
        reply = msg.Reply(ticket=ticket, elapsed_ms=1000 * (time.monotonic() - start))
        try:
            reply.answer = answer_message(done.result())
        except LinkError as error:
            reply.error = str(error)
        if not self.closed:
            self._publish_link()
            self._replies.publish(reply)

"""Frames through the router's own state machine, with workers that answer at once."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence

from edge_offload.evidence.compose import Refused
from edge_offload.routing import events as ev
from edge_offload.routing.machine import Router


def simulate(
    settings: ev.Settings,
    rules: ev.Rules,
    stamps: Sequence[int],
    score: Callable[[str, int], float],
    size: Callable[[int, ev.Limits, bool], int],
) -> list[tuple[ev.Decision, ev.Finished]]:
    """`score` gives an estimator's score of a frame. `size` gives the size of a frame's request,
    with or without the local answer at hand, or raises `Refused`."""
    router = Router(settings, rules)
    router.handle(ev.Link(up=True), 0.0)
    decisions, ends = [], []
    for frame, stamp in enumerate(stamps):
        events: deque[ev.Event] = deque([ev.Admitted(frame, stamp)])
        has_local = False
        while events:
            for action in router.handle(events.popleft(), 0.0):
                match action:
                    case ev.Estimate(estimator=name):
                        events.append(ev.Scored(frame, name, score(name, frame)))
                    case ev.RunLocal():
                        has_local = True
                        events.append(ev.LocalDone(frame))
                    case ev.Compose(limits=limits):
                        try:
                            sent = ev.Dispatched(frame, size(frame, limits, has_local))
                            events.extend([sent, ev.ServerDone(frame)])
                        except Refused as refusal:
                            events.append(ev.Dispatched(frame, refusal=str(refusal)))
                    case ev.Decision():
                        decisions.append(action)
                    case ev.Finished():
                        ends.append(action)
    return list(zip(decisions, ends, strict=True))

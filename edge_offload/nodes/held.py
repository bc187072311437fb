"""What the router node keeps of a frame until its end, and the messages made from it."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

import edge_offload.msg as msg
from edge_offload.answer import Answer
from edge_offload.media.picture import Picture
from edge_offload.nodes import pixels
from edge_offload.nodes.convert import answer_message, limits_message, quality_of
from edge_offload.parameters.table import MOST_CLASSES
from edge_offload.quality.scores import Quality
from edge_offload.routing import events as ev
from edge_offload.routing.finisher import Finisher


def findings(answer: Answer, finisher: Finisher) -> msg.Findings:
    best = answer.bare().best_first(None if finisher.task.has_boxes else MOST_CLASSES)
    labels = [finisher.labels.names[place] for place in best.classes]
    return msg.Findings(answer=answer_message(best), labels=labels)


@dataclass
class Held:
    frame: msg.Frame
    picture: Picture | None
    stages: msg.Stages = field(default_factory=msg.Stages)
    decision: msg.RoutingDecision = field(default_factory=msg.RoutingDecision)
    local: Answer | None = None  # raw
    job: tuple[ev.Limits, Answer | None] | None = None  # what its request was composed from
    dispatch: msg.Dispatch | None = None
    local_findings: msg.Findings | None = None
    server_findings: msg.Findings | None = None

    @property
    def quality(self) -> Quality:
        return quality_of(self.frame.quality)

    @property
    def calibrate_for(self) -> Quality | None:
        return self.quality if self.frame.adapt else None

    def lent(self, same_process: bool) -> msg.Frame:
        """The frame with its pixels, for a job that is published at once."""
        assert self.picture is not None
        self.frame.pixels = pixels.lend(self.picture, same_process)
        return self.frame

    def decide(self, decision: ev.Decision) -> msg.RoutingDecision:
        fields = {**vars(decision), "limits": limits_message(decision.limits)}
        del fields["ticket"]
        fields |= {name: float(fields[name]) for name in ("score", "threshold", "budget", "credit")}
        self.decision = msg.RoutingDecision(
            header=self.frame.header, index=self.frame.index, **fields
        )
        return self.decision

    def outcome(self, end: ev.Finished) -> msg.Outcome:
        frame, picture = self.frame, self.picture
        self.stages.quality = frame.quality_ms
        result = msg.Result(
            header=frame.header,
            index=frame.index,
            file=frame.file,
            width=picture.width if picture else 0,
            height=picture.height if picture else 0,
            route=end.route,
            reason=end.reason,
            offloaded=end.offloaded,
            weak_ran=end.weak_ran,
            disturbed=end.disturbed,
            budget=end.budget,
            uplink_bytes=end.uplink_bytes,
            recipe=frame.local_recipe if end.weak_ran else "",
            latency_ms=(time.monotonic_ns() - frame.arrived_ns) / 1e6,
            stages=self.stages,
            quality=frame.quality,
        )
        if end.offloaded and self.dispatch:
            result.evidence, result.patches = self.dispatch.evidence, self.dispatch.patches
        outcome = msg.Outcome(result=result, decision=self.decision)
        if end.route == "cloud":
            outcome.findings = self.server_findings
            outcome.local = self.local_findings or outcome.local
        elif end.route in ("local", "fallback"):
            outcome.findings = self.local_findings
        return outcome

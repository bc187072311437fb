import cv2
import numpy as np
import pytest
from support import scene

from edge_offload.record.gallery import change
from edge_offload.record.summary import Summary
from edge_offload.record.video import VideoFile


def test_a_long_run_is_summed_in_bounded_space():
    summary = Summary()
    for index in range(9000):
        sent = index % 4 == 0
        row = {"route": "cloud" if sent else "local", "offloaded": sent, "uplink_bytes": 10 * sent}
        rest = {"budget": 0.25, "quality": {}, "disturbed": False, "weak_ran": True, "tier": "id"}
        summary.add({**row, **rest, "latency_ms": 1 + index % 100, "detections": [], "classes": []})
    figures, bins = summary.figures(), summary.timeline.bins()
    assert (figures["offloaded_share"], figures["uplink_bytes"]) == (0.25, 22_500)
    assert figures["latency_ms"] == pytest.approx({"p50": 50, "p90": 90, "p99": 99}, rel=0.02)
    assert len(bins) <= 2000 and sum(sums["frames"] for sums in bins) == 9000


def test_a_change_is_what_only_one_answer_holds():
    dog = {"label": "dog", "score": 0.9, "box": [0, 0, 10, 10]}

    def answer(*boxes):
        return {"detections": list(boxes), "classes": []}

    assert change(answer(dog), answer({**dog, "score": 0.4})) == change(answer(), answer()) == 0
    assert change(answer(), answer(dog)) == 0.9
    assert change(answer(dog), answer({**dog, "label": "cat"})) == 1.8


def test_a_video_takes_any_sizes_at_the_pace_of_the_stamps(tmp_path):
    video = VideoFile(tmp_path / "v.mp4", overwrite=False)
    for index in range(12):
        video.add(
            scene(321, 241) if index % 2 == 0 else np.zeros((500, 9, 3), np.uint8), index * 4e7
        )
    video.close()
    read = cv2.VideoCapture(str(tmp_path / "v.mp4"))
    assert (read.get(cv2.CAP_PROP_FRAME_COUNT), read.get(cv2.CAP_PROP_FPS)) == (12, 25)

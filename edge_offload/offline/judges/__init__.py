"""Each task's metric and reward."""

from edge_offload.offline.judges.base import Judge
from edge_offload.offline.judges.classify import ClassifyJudge
from edge_offload.offline.judges.detect import DetectJudge

JUDGES: dict[str, type[Judge]] = {"detect": DetectJudge, "classify": ClassifyJudge}

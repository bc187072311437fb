"""What differs between `detect` and `classify`. Nothing else branches on the task."""

from edge_offload.tasks.base import Task
from edge_offload.tasks.classify import Classify
from edge_offload.tasks.detect import Detect

TASKS: dict[str, Task] = {task.name: task for task in (Detect(), Classify())}

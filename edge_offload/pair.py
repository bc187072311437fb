"""Which two models run, and which profile goes with them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_offload.errors import UserError
from edge_offload.models.card import ModelCard, ModelName
from edge_offload.models.session import Runtime
from edge_offload.profile import SHIPPED, Profile, load_profile
from edge_offload.quality import scores
from edge_offload.tasks import TASKS, Task

# name: task, local model, server model
PRESETS = {
    "routing-paper": (
        "detect",
        "torchvision/fasterrcnn_mobilenet_v3_large_fpn",
        "torchvision/fasterrcnn_resnet50_fpn_v2",
    ),
    "sage-deit": (
        "classify",
        "timm/deit_tiny_patch16_224.fb_in1k",
        "timm/deit_base_patch16_224.fb_in1k",
    ),
    "sage-cait": ("classify", "timm/cait_xxs24_224.fb_dist_in1k", "timm/cait_s24_224.fb_dist_in1k"),
}


@dataclass(frozen=True)
class Pair:
    task: Task
    local: ModelName
    server: ModelName
    profile: Profile
    folder: Path | None  # the profile's; None for a pair that was never fitted
    bundle: Path | None = None

    @property
    def scores_model(self) -> Path:
        own = self.folder and "scores.onnx" in self.profile.files
        return self.folder / "scores.onnx" if self.folder and own else scores.SHIPPED

    def runtime(self, values: Mapping[str, Any], shared: bool = False) -> Runtime:
        return Runtime(
            values["provider"], values["precision"], values["threads"], shared, self.bundle
        )

    def mismatch(self, card: ModelCard, role: str) -> str:
        """Why a loaded model can't be this pair's `local` or `server` model; empty if it can."""
        if card.task != self.task.name:
            return f"{card.identity} is a model for {card.task}, but the task is {self.task.name}"
        entry = getattr(self.profile, role)
        if entry and (reason := entry.mismatch(card)):
            return f"{reason}; name the model with `{role}_model`, or fit a profile for it"
        return ""


def resolve(values: Mapping[str, Any]) -> Pair:
    """From the parameters `task`, `preset`, `local_model`, `server_model`, `profile`, `bundle`."""
    task_name, local, server = values["task"], values["local_model"], values["server_model"]
    if values["preset"]:
        preset_task, preset_local, preset_server = PRESETS[values["preset"]]
        if task_name not in ("", preset_task):
            raise UserError(f"the preset {values['preset']} is for {preset_task}, not {task_name}")
        task_name, local, server = preset_task, local or preset_local, server or preset_server
    bundle = Path(values["bundle"]).expanduser() if values["bundle"] else None
    if bundle and not bundle.is_dir():
        raise UserError(f"the bundle {bundle} is not a folder")
    folder = Path(values["profile"]).expanduser() if values["profile"] else None
    if folder is None and bundle and (bundle / "profile").is_dir():
        folder = bundle / "profile"
    if folder is not None:
        return _with_profile(folder, task_name, local, server, bundle)
    task = TASKS[task_name or "detect"]
    names = [
        _named(given, ModelName.parse(default))
        for given, default in ((local, task.local_model), (server, task.server_model))
    ]
    if [str(name) for name in names] == [task.local_model, task.server_model] and (
        SHIPPED / task.name
    ).is_dir():
        return _with_profile(SHIPPED / task.name, task.name, "", "", bundle)
    return Pair(task, names[0], names[1], Profile(), None, bundle)


def _named(given: str, default: ModelName) -> ModelName:
    """The default checkpoint, named without a size, has the default size."""
    return default if given in ("", default.source) else ModelName.parse(given)


def _with_profile(folder: Path, task: str, local: str, server: str, bundle: Path | None) -> Pair:
    profile = load_profile(folder)
    if task not in ("", profile.task):
        raise UserError(f"the profile {folder} is for {profile.task}, but the task is {task}")
    names = []
    for given, entry in ((local, profile.local), (server, profile.server)):
        assert entry is not None
        name = _named(given, ModelName.parse(entry.name))
        if name.identity != entry.identity:
            raise UserError(
                f"the profile {folder} was fitted for {entry.identity}, not for {name.identity}"
            )
        names.append(name)
    return Pair(TASKS[profile.task], names[0], names[1], profile, folder, bundle)

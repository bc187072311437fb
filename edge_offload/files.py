"""Files that people write, and folders that they name for output."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from edge_offload.errors import UserError, one_line

MAX_TEXT_BYTES = 1 << 30
T = TypeVar("T")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 30} GB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_json(path: Path, shape: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(read_text(path), type=shape, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid {what}: {error}") from None


def read_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UserError(f"{path} is not valid YAML: {one_line(error)}") from None


def check_output(folder: Path, ours: tuple[str, ...], overwrite: bool) -> None:
    """Refuse a folder that can't be written, or in which writing would replace something."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} exists and is not a folder")
    if not overwrite and (taken := [name for name in ours if (folder / name).exists()]):
        raise UserError(
            f"{folder} already holds {taken[0]}; name another folder, or pass --overwrite"
        )
    try:
        tempfile.TemporaryFile(dir=next(p for p in (folder, *folder.parents) if p.exists())).close()
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error.strerror}") from None


def prepare_output(folder: Path, ours: tuple[str, ...], overwrite: bool) -> None:
    """Make the folder, without the entries in `ours`. Anything else in it is left alone."""
    check_output(folder, ours, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    for entry in (folder / name for name in ours):
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink(missing_ok=True)

"""The cache of exported models. A file is either whole or absent."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import filelock
import platformdirs

from edge_offload.errors import UserError, require
from edge_offload.models.card import ModelName
from edge_offload.processes import children

EXPORT_VERSION = 1  # raised when exported graphs change, so that they are made again
log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return Path(os.environ.get("EDGE_OFFLOAD_CACHE") or platformdirs.user_cache_dir("edge_offload"))


def file_name(name: ModelName, role: str, precision: str) -> str:
    return re.sub(r"[^\w.@-]+", "--", f"{name.identity}.{role}.{precision}") + ".onnx"


def fingerprint(*paths: Path) -> str:
    """Changes when one of these files, or a file in one of these folders, does."""
    files = [f for path in paths for f in (sorted(path.iterdir()) if path.is_dir() else [path])]
    facts = [(str(f.resolve()), f.stat().st_size, f.stat().st_mtime_ns) for f in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def build_once(target: Path, build: Callable[[Path], None]) -> Path:
    """Have `build` write `target` unless it exists. Safe against a kill and a second caller."""
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(f"{target}.lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        log.info("waiting for another process that is preparing %s", target.name)
        lock.acquire()
    scratch = Path(f"{target}.partial")
    try:
        if not target.exists():
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            build(scratch / target.name)
            with open(scratch / target.name, "rb") as written:
                os.fsync(written.fileno())
            os.replace(scratch / target.name, target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()
    return target


def exported(name: ModelName, role: str, precision: str, bundle: Path | None = None) -> Path:
    """The ONNX file of a model in a role (a task, or `trunk`), exported first if need be."""
    if bundle is not None:
        for candidate in (precision, "float32", "int8", "float16"):
            if (packed := bundle / file_name(name, role, candidate)).exists():
                return packed
        raise UserError(f"the bundle {bundle} does not hold the model {name.identity}")
    folder = cache_folder() / f"models-v{EXPORT_VERSION}"
    if name.path is not None:
        if not name.path.exists():
            raise UserError(f"model '{name.source}': no such file or folder")
        if name.path.is_file():
            return name.path
        folder /= fingerprint(name.path)

    def export(target: Path) -> None:
        require("export", f"exporting {name} to ONNX", "torch", "transformers", "timm", "onnx")
        log.info("fetching and exporting %s (%s); this happens once", name, precision)
        module = "edge_offload.models.export"
        with children(
            [[sys.executable, "-m", module, str(name), role, precision, str(target)]]
        ) as (process,):
            code = process.wait()
        if code:
            note = target.with_suffix(".error")
            cause = note.read_text() if note.exists() else f"the export ended with status {code}"
            raise UserError(f"model '{name}': {cause}")

    return build_once(folder / file_name(name, role, precision), export)

"""YOLO's text labels: a file for each image, and the class names in a list or a YAML."""

from __future__ import annotations

from pathlib import Path

from edge_offload.errors import UserError
from edge_offload.files import read_text, read_yaml
from edge_offload.offline.data import common
from edge_offload.offline.data.sample import Annotation, Dataset

NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")


def read_yolo(root: Path, labels: Path, images: Path) -> Dataset:
    found = (common.child(folder, *NAME_FILES) for folder in (root, labels, root.resolve().parent))
    if not (names_file := next(filter(None, found), None)):
        raise UserError(
            f"{labels}: YOLO labels need their class names in one of {', '.join(NAME_FILES)}"
        )
    names = _names(names_file)
    files = {_stem(file, images): file for file in common.pictures_under(images)}
    texts = {
        _stem(path, labels): path
        for path in labels.rglob("[!.]*.[tT][xX][tT]")
        if path.name.casefold() not in NAME_FILES
    }
    if missing := sorted(set(texts) - set(files)):
        raise common.missing_images(labels, missing, images)
    samples = [
        common.sample(file, _objects(texts[stem], names) if stem in texts else [])
        for stem, file in files.items()
    ]
    return Dataset(labels, samples, list(names.values()))


def _stem(path: Path, folder: Path) -> str:
    return path.relative_to(folder).with_suffix("").as_posix().casefold()


def _names(path: Path) -> dict[int, str]:
    if path.suffix.lower() in (".yaml", ".yml"):
        tree = read_yaml(path)
        names = (
            {str(k).lower(): v for k, v in tree.items()}.get("names")
            if isinstance(tree, dict)
            else None
        )
    else:
        names = [line for line in read_text(path).splitlines() if line.strip()]
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not names or not isinstance(names, dict) or not all(str(key).isdecimal() for key in names):
        raise UserError(f"{path} has no list of class names")
    return {int(number): str(name).strip() for number, name in names.items()}


def _objects(path: Path, names: dict[int, str]) -> list[Annotation]:
    annotations = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        try:
            index, x, y, width, height = map(float, line.split())
        except ValueError:
            raise UserError(
                f"{where}: expected 'class x y width height', not '{line.strip()[:60]}'"
            ) from None
        if index not in names:
            raise UserError(f"{where}: there is no class {index:g}")
        if max(x, y, width, height) > 1.01:
            raise UserError(f"{where}: the box must be in fractions of the image, not pixels")
        corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        annotations.append(Annotation(names[int(index)], common.window(corners, 1, 1, where)))
    return annotations

"""PASCAL VOC's XML labels."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

from edge_offload.errors import UserError
from edge_offload.offline.data import common
from edge_offload.offline.data.sample import Annotation, Dataset


def read_voc(label_files: list[Path], images: Path) -> Dataset:
    files = {file.stem.casefold(): file for file in common.pictures_under(images)}
    origin = label_files[0].parent
    if missing := [path.stem for path in label_files if path.stem.casefold() not in files]:
        raise common.missing_images(origin, missing, images)
    samples = [common.sample(files[path.stem.casefold()], _objects(path)) for path in label_files]
    classes = sorted({a.name for sample in samples for a in sample.annotations})
    if not classes:
        raise UserError(f"{origin}: no XML file has an <object>")
    return Dataset(origin, samples, classes)


def _objects(path: Path) -> list[Annotation]:
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except (ElementTree.ParseError, OSError, LookupError, ValueError) as error:
        raise UserError(f"{path} is not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()

    def text(element: ElementTree.Element, tag: str) -> str:
        if not (found := element.findtext(tag, "").strip()):
            raise UserError(f"{path}: <{element.tag}> has no <{tag}>")
        return found

    def number(element: ElementTree.Element, tag: str) -> float:
        try:
            return float(text(element, tag))
        except ValueError:
            raise UserError(f"{path}: <{tag}> is '{text(element, tag)}', not a number") from None

    size = number(root, "size/width"), number(root, "size/height")
    annotations = []
    for item in root.iterfind("object"):
        x1, y1, x2, y2 = (number(item, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax"))
        box = common.window((x1 - 1, y1 - 1, x2, y2), *size, str(path))  # VOC counts from 1
        difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
        annotations.append(Annotation(text(item, "name"), box, difficult))
    return annotations

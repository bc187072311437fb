"""COCO's JSON: labels, and recorded detections."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

import msgspec
import numpy as np

from edge_offload.answer import Answer
from edge_offload.errors import UserError
from edge_offload.files import read_json
from edge_offload.offline.data import common
from edge_offload.offline.data.sample import Annotation, Dataset


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    width: float
    height: float


class _Object(msgspec.Struct):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: bool | float = False

    def corners(self) -> tuple[float, float, float, float]:
        x, y, width, height = self.bbox
        return x, y, x + width, y + height


class _Result(_Object, kw_only=True):
    score: float


class _Category(msgspec.Struct):
    id: int
    name: str


class _Labels(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Object]
    categories: list[_Category]


def read_coco(path: Path) -> Dataset:
    labels = read_json(path, _Labels, "COCO labels")
    folder = common.child(path.parent, "images") or path.parent
    files = common.pictures_under(folder)
    by_name = {file.name.casefold(): file for file in files}
    by_name |= {file.relative_to(folder).as_posix(): file for file in files}
    found, missing = {}, []
    for image in labels.images:
        name = PureWindowsPath(image.file_name.strip())  # which takes either kind of slash
        if file := by_name.get(name.as_posix()) or by_name.get(name.name.casefold()):
            if str(image.id) in found:
                raise UserError(f"{path}: two images have the id {image.id}")
            found[str(image.id)] = file, common.sample(file, [])
            found[str(image.id)][1].coco_id = str(image.id)
            found[str(image.id)][1].size = (image.width, image.height)
        else:
            missing.append(image.file_name)
    if missing:
        raise common.missing_images(path, missing, folder)
    names = {category.id: category.name.strip() for category in labels.categories}
    for place, item in enumerate(labels.annotations):
        where = f"{path}: annotation {place}"
        if str(item.image_id) not in found:
            raise UserError(f"{where} is of image {item.image_id}, which is not listed")
        if item.category_id not in names:
            raise UserError(f"{where} is of category {item.category_id}, which is not listed")
        _, sample = found[str(item.image_id)]
        box = common.window(item.corners(), *sample.size, where)
        sample.annotations.append(Annotation(names[item.category_id], box, bool(item.iscrowd)))
    order = {file: place for place, file in enumerate(files)}
    samples = [sample for _, sample in sorted(found.values(), key=lambda pair: order[pair[0]])]
    return Dataset(path, samples, list(names.values()), names)


def read_results(path: Path, dataset: Dataset, find: Callable[[str], int | None]) -> list[Answer]:
    """Recorded detections as one answer for each sample. Unlisted categories are left out."""
    if not dataset.coco_names:
        raise UserError(f"{path}: recorded detections need COCO labels, whose ids they use")
    by_image = defaultdict(list)
    for result in read_json(path, list[_Result], "COCO results"):
        if not 0 <= result.score <= 1:
            raise UserError(f"{path}: the score {result.score:g} is not within 0 and 1")
        by_image[str(result.image_id)].append(result)
    if not any(sample.coco_id in by_image for sample in dataset.samples):
        raise UserError(f"{path} has no detection for any image of {dataset.origin}")
    places = {number: find(name) for number, name in dataset.coco_names.items()}
    answers = []
    for sample in dataset.samples:
        rows = [r for r in by_image[str(sample.coco_id)] if places.get(r.category_id) is not None]
        boxes = [common.window(row.corners(), *sample.size, str(path)) for row in rows]
        answer = Answer(
            np.array([row.score for row in rows], np.float32),
            np.array([places[row.category_id] for row in rows], np.int32),
            np.array(boxes, np.float32).reshape(-1, 4),
        )
        answers.append(answer.best_first())
    return answers

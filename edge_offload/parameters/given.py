"""Values from `NAME=VALUE` arguments and from ROS parameter files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from edge_offload.errors import UserError
from edge_offload.files import read_yaml
from edge_offload.parameters.spec import Value, suggestion
from edge_offload.parameters.table import NODES, SPECS, find

_SECTION = "ros__parameters"
_DEEPEST = 16


def belongs_to_ros(name: str) -> bool:
    return name.startswith(("use_sim_time", "start_type_description_service", "qos_overrides"))


def from_assignments(assignments: Iterable[str]) -> dict[str, Value]:
    values = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise UserError(f"'{assignment}' is not of the form NAME=VALUE")
        spec = find(name)
        values[spec.name] = spec.check(text)
    return values


def from_file(path: Path, namespace: str = "/") -> dict[str, Value]:
    """The values for our nodes in a namespace. Other nodes' sections are left alone."""
    tree = read_yaml(path)
    try:
        sections = list(_sections(tree, []))
        if not sections:
            raise UserError(f"it has no '{_SECTION}'; see config/params.yaml for the layout")
        values: dict[str, Value] = {}
        # A node's own section wins over a wildcard, and a namespace's over one without.
        for *place, node, section in sorted(sections, key=_specificity):
            if _applies(place, node, section, namespace):
                values |= _checked(section)
        return values
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _sections(tree: Any, place: list[str]) -> Iterator[tuple[Any, ...]]:
    if not isinstance(tree, dict) or len(place) > _DEEPEST:
        return
    for key, branch in tree.items():
        name = str(key).strip()
        if name.lower() == _SECTION:
            if not isinstance(branch or {}, dict):
                raise UserError(f"'{_SECTION}' must hold lines of the form 'name: value'")
            yield (*(place or ["**"]), branch or {})
        elif hint := suggestion(name, [_SECTION], cutoff=0.85):
            raise UserError(f"'{name}' is not a section{hint}")
        elif name.lower() in SPECS and not isinstance(branch, dict):
            raise UserError(f"'{name}' must be indented under '{_SECTION}'")
        else:
            yield from _sections(branch, [*place, *filter(None, name.split("/"))])


def _specificity(section: tuple[Any, ...]) -> int:
    return sum("*" not in part for part in section[:-1])


def _applies(place: list[str], node: str, section: dict[Any, Any], namespace: str) -> bool:
    if "*" not in node and node.lower() not in NODES:
        if any(name in SPECS for name in section) and (hint := suggestion(node, NODES, 0.75)):
            raise UserError(f"there is no node '{node}'{hint}")
        return False
    pattern = "/".join(place) + "*" * (node == "**")
    return not place or fnmatchcase(namespace.strip("/"), pattern)


def _checked(section: dict[Any, Any]) -> dict[str, Value]:
    given = [(find(str(k)), v) for k, v in section.items() if not belongs_to_ros(str(k))]
    return {spec.name: spec.check("" if value is None else value) for spec, value in given}

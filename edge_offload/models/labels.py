"""One list of labels for two models, and finding a name in it."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

# PASCAL VOC's names for COCO's classes.
_ALIASES = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
}
_UNUSED = ("na", "background")


def key(name: str) -> str:
    """What two spellings of a label share."""
    plain = re.sub(r"[\W_]+", "", name.split(",")[0].casefold())
    return _ALIASES.get(plain, plain)


class Labels:
    """The local model's labels, then those that only the server's model has."""

    def __init__(self, local: Sequence[str], server: Sequence[str] = ()) -> None:
        self.local_count = len(local)
        self.names = [name.split(",")[0] for name in local]  # ImageNet lists synonyms
        self._places = {key(name): place for place, name in reversed(list(enumerate(local)))}
        self._places |= {
            key(synonym): place
            for place, name in enumerate(local)
            for synonym in name.split(",")[1:]
            if key(synonym) not in self._places
        }
        places = [self._place(name, hint) for hint, name in enumerate(server)]
        self.from_server = np.array(places, np.int32)

    def __len__(self) -> int:
        return len(self.names)

    def find(self, name: str, hint: int = -1) -> int | None:
        """A label's place. `hint` settles which is meant where two have one name."""
        if 0 <= hint < len(self.names) and key(self.names[hint]) == key(name):
            return hint
        return None if key(name) in _UNUSED else self._places.get(key(name))

    def _place(self, name: str, hint: int) -> int:
        place = self.find(name, hint)
        if place is None:
            place = self._places[key(name)] = len(self.names)
            self.names.append(name.split(",")[0])
        return place

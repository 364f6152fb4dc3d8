"""What each scene's map is called in a batch's folder, and which scene an output belongs to."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rsclassify.errors import OutputError, warn
from rsclassify.geo.datasets import read_tags
from rsclassify.geo.sources import Source
from rsclassify.geo.writer import COMPANIONS
from rsclassify.hashing import digest

_LONGEST_NAME = 180  # bytes, which leaves room for suffixes within the usual 255


@dataclass(frozen=True)
class Owner:
    """Which scene an output belongs to, in digests that give away no folder names. Either one is proof."""

    route: str  # from the batch's folder to the scene, which holds when both are copied or moved together
    file: str  # of the scene's first file on its disk, which holds when only one of them is moved

    @classmethod
    def of(cls, source: Source, folder: Path) -> Owner:
        route = [_route(part, folder) for part in source.place.split("\t")]
        try:
            found = [(status.st_ino, status.st_size, status.st_mtime_ns) for status in map(os.stat, source.paths)]
        except OSError:
            return cls(digest(route), digest(route))
        return cls(digest(route), digest([source.name, found, source.scene and source.scene.window]))

    @property
    def tags(self) -> dict[str, str]:
        return {"source": f"{self.route} {self.file}"}

    def signed(self, tags: Mapping[str, str]) -> bool:
        return not {self.route, self.file}.isdisjoint(tags.get("RSCLASSIFY_SOURCE", "").split())


def choose_names(sources: Sequence[Source], owners: Sequence[Owner], folder: Path, overwrite: bool) -> list[str]:
    """A scene's own name, or where that is contested, with its folder's name or else a digest added.

    A scene keeps the name under which it was mapped before, and the order of the scenes plays no part.
    """
    present: dict[str, list[Path]] = defaultdict(list)
    for path in folder.glob("*.tif"):
        present[_key(path.stem)].append(path)
    tags = cache(read_tags)

    def signed(name: str) -> list[Path]:
        return [path for key in _family(name) for path in present[key] if "RSCLASSIFY_SOURCE" in tags(path)]

    def is_own(name: str, owner: Owner) -> bool:
        return any(owner.signed(tags(path)) and path.stem.startswith(name) for path in signed(name))

    choices = [_choices(source, owner) for source, owner in zip(sources, owners, strict=True)]
    names: dict[int, str] = {}
    taken: set[str] = set()

    def take(index: int, name: str) -> None:
        if index not in names and taken.isdisjoint(_family(name)):
            names[index] = name
            taken.update(_family(name))

    for index in sorted(range(len(sources)), key=lambda i: sources[i].place):
        for name in choices[index]:
            if is_own(name, owners[index]):
                take(index, name)
    for level in range(3):
        wanted = Counter(_key(each[level]) for each in choices)
        # Shorter names go first, so that 'a' keeps its name beside 'a_posterior'.
        for index in sorted(set(range(len(sources))) - set(names), key=lambda i: len(choices[i][level])):
            name = choices[index][level]
            if level == 2 or (wanted[_key(name)] == 1 and (overwrite or not signed(name))):
                take(index, name)
                if level and index in names and signed(choices[index][0]):
                    warn(f"{folder} has another scene's map as {choices[index][0]}.tif, so this one is {name}.tif.")
    return [names[index] for index in range(len(sources))]


def check_inputs_survive(sources: Iterable[Source], maps: Iterable[Path]) -> None:
    """One scene's output must not land on another scene."""
    inputs = {_key(os.path.realpath(path)): path for source in sources for path in source.paths}
    for path in maps:
        for key in _family(os.path.realpath(path.parent / path.stem)):
            if f"{key}.tif" in inputs:
                raise OutputError(
                    f"{inputs[f'{key}.tif']} is an input, and an output would take its name. Choose another folder."
                )


def _choices(source: Source, owner: Owner) -> list[str]:
    name = _plain(source.name) or "scene"
    place = source.place.split("\t")[0].rstrip(os.sep)
    parent = _plain(os.path.basename(os.path.dirname(place)))[:12]
    return [name, f"{name}-{parent}", f"{name}-{owner.route[:12]}"]


def _plain(name: str) -> str:
    """What any file system takes, and does not hide."""
    return os.fsencode(re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.', "_", name))[:_LONGEST_NAME].decode(errors="ignore")


def _key(name: str) -> str:
    """Some file systems take names for one that differ only in case, or in the encoding of accents."""
    return unicodedata.normalize("NFC", name).casefold()


def _family(name: str) -> list[str]:
    return [_key(name), *(f"{_key(name)}_{companion}" for companion in COMPANIONS)]


def _route(place: str, folder: Path) -> str:
    try:
        return os.path.relpath(place, folder.resolve()) if os.path.isabs(place) else place
    except ValueError:  # on another drive
        return place

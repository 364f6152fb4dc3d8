"""Which maps go into a mosaic, and the record that a mosaic keeps of them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from rsclassify.batches.summaries import outdated_names
from rsclassify.errors import InputError, OutputError, listing, warn
from rsclassify.geo.datasets import is_output, open_dataset
from rsclassify.geo.maps import TRAINING_DOMAIN, ClassMap, is_our_map, open_map
from rsclassify.geo.sources import as_list, matches
from rsclassify.geo.writer import COMPANIONS, Writer

_TIFFS = (".tif", ".tiff")


def find_members(inputs: Any, output: Path) -> list[ClassMap]:
    """In an order of their own, so that the mosaic does not depend on how they were listed."""
    items = [os.fspath(item.path if isinstance(item, ClassMap) else item) for item in as_list(inputs)]
    searched = {item: _maps_in(item, paths) for item in items if (paths := _search(item)) is not None}
    named = {Path(item).resolve(): Path(item) for item in items if item not in searched}
    found = {cover.path.resolve(): cover for covers in searched.values() for cover in covers}
    given = named.keys() | found.keys()
    covers = found | {place: open_map(path) for place, path in named.items() if not _accompanies(place, given)}
    # A folder, or the shell's *.tif, holds the mosaics of earlier runs too.
    mosaics = [place for place, cover in covers.items() if "mosaic" in cover.settings]
    for place in sorted(mosaics, key=lambda place: (place != output.resolve(), -len(_pieces([covers[place]])), place)):
        if place == output.resolve() or place not in named:
            others = [cover for other, cover in covers.items() if other != place]
            if _adds_nothing(covers[place], others, output):
                del covers[place]
    outdated = cache(outdated_names)
    if failed := [place for place in covers if place not in named and place.stem in outdated(place.parent)]:
        warn(f"Left out {listing(covers.pop(place).path for place in failed)}: the scene failed in a later batch.")
    if kept := [cover.path for place, cover in covers.items() if place.stem in outdated(place.parent)]:
        warn(f"Joined {listing(kept)} as named, although the scene failed in a later batch.")
    for item, each in searched.items():
        _check_one_model(item, [c for c in each if (place := c.path.resolve()) in covers and place not in named])
    if not covers:
        raise _no_map(listing(items, 3))
    return sorted(covers.values(), key=lambda cover: (cover.fingerprint, cover.path.name))


def record_members(writer: Writer, covers: Sequence[ClassMap], cut: str | None) -> None:
    """A mosaic that crops or regrids its maps marks them with that `cut`, so that it cannot pass for them."""
    members = sorted({member + (f"-{cut}" if cut else "") for cover in covers for member in _fingerprints(cover)})
    writer.tag({"members": " ".join(members)}, [""], TRAINING_DOMAIN)


def _fingerprints(cover: ClassMap) -> list[str]:
    """Of the single scenes' maps that are in it. Each is model-scene-settings, and then any cuts."""
    if "mosaic" not in cover.settings:
        return [cover.fingerprint]
    with open_dataset(str(cover.path)) as dataset:
        members = dataset.tags(ns=TRAINING_DOMAIN).get("RSCLASSIFY_MEMBERS", "")
    return members.split() or [f"unknown-{cover.fingerprint}"]  # a copy by another program may have lost them


def _pieces(covers: Iterable[ClassMap]) -> dict[str, set[frozenset[str]]]:
    """For each scene, the cuts that each showing of it has been through."""
    pieces = defaultdict(set)
    for member in (member.split("-") for cover in covers for member in _fingerprints(cover)):
        pieces[member[1]].add(frozenset(member[3:]))
    return pieces


def _search(item: str) -> list[str] | None:
    return sorted(map(str, Path(item).iterdir())) if os.path.isdir(item) else matches(item)


def _maps_in(item: str, paths: Sequence[str]) -> list[ClassMap]:
    tiffs = [path for path in paths if path.lower().endswith(_TIFFS)]
    covers = {path: open_map(path) for path in tiffs if is_our_map(path)}
    if not covers:
        raise _no_map(item)
    if others := [path for path in tiffs if path not in covers and not is_output(path)]:
        warn(f"Passed over {listing(others, 4)}: damaged, or no map from rsclassify.")
    return list(covers.values())


def _no_map(where: str) -> InputError:
    return InputError(f"There is no map in {where}. Give maps that `batch`, `classify` or `map` wrote.")


def _accompanies(path: Path, given: set[Path]) -> bool:
    """Whether this is a companion, such as the posteriors, of a map that was given too."""
    name, _, ending = path.stem.rpartition("_")
    beside = ending in COMPANIONS and path.with_name(name + path.suffix) in given
    return beside and is_output(path) and not is_our_map(path)


def _adds_nothing(mosaic: ClassMap, others: Sequence[ClassMap], output: Path) -> bool:
    """Whether the other maps show all the scenes of a mosaic. If not, it must be fit to be joined with them."""
    scenes, shown = _pieces([mosaic]), _pieces(others)
    if all(any(theirs <= cuts for theirs in shown.get(scene, ())) for scene in scenes for cuts in scenes[scene]):
        return True
    if mosaic.path.resolve() == output.resolve():
        raise OutputError(
            f"{output} is an input, and holds ground that the other maps lack. "
            "Choose another output name to extend it, or delete it to start anew."
        )
    if scenes.keys() & _pieces(cover for cover in others if "mosaic" not in cover.settings):
        raise InputError(
            f"{mosaic.path} is a mosaic of some of the other maps, and of more. Move it away, or name the maps to join."
        )
    return False


def _check_one_model(item: str, covers: Sequence[ClassMap]) -> None:
    by_model: dict[frozenset[str], list[str]] = {}
    for cover in covers:
        models = frozenset(member.partition("-")[0] for member in _fingerprints(cover))
        by_model.setdefault(models, []).append(cover.path.name)
    if len(by_model) > 1:
        fewer, *_, more = sorted(by_model.values(), key=len)
        raise InputError(
            f"In {item}, one model made {listing(fewer, 3)} and another {listing(more, 3)}. "
            "Map the older ones again or remove them, or name each map to join them all."
        )

"""Finding a model's bands in a scene, so that bands of different meaning are never paired silently."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence

from rsclassify.bands import Band
from rsclassify.errors import InputError, listing, warn

Pairs = dict[int, int]  # position among the wanted bands: position among the offered ones
Side = dict[int, Band]


def match_bands(wanted: Sequence[Band], offered: Sequence[Band], scene: str, in_order: bool = False) -> list[int]:
    """For each wanted band, its position among the offered ones.

    `in_order` says that the user listed the offered bands, which settles what names and wavelengths cannot.
    """
    listed = in_order and len(wanted) == len(offered)
    rules = (_by_name, _by_role, _by_wavelength, *(() if listed else (_by_number,)), _by_file_name)
    pairs = _pair(wanted, offered, rules)
    nameless = not pairs and len(wanted) == len(offered) and (_anonymous(wanted) or _anonymous(offered))
    if len(pairs) < len(wanted) and (listed or nameless) and not any(map(_conflict, wanted, offered, strict=True)):
        pairs = {index: index for index in range(len(wanted))}
    if missing := [band for index, band in enumerate(wanted) if index not in pairs]:
        raise InputError(
            f"{scene} lacks bands that the model needs: {listing(missing)}. It has {listing(offered, 14)}. "
            "Add the missing bands, or train with the --bands that both scenes have. If the bands only go by "
            "other names, list them with --bands in the model's order."
        )
    if guessed := [f"{wanted[i]} = {offered[j]}" for i, j in sorted(pairs.items()) if _guess(wanted[i], offered[j])]:
        warn(f"Nothing in {scene} confirms what its bands are. They were paired as (model = scene) {listing(guessed)}.")
    return [pairs[index] for index in range(len(wanted))]


def _pair(wanted: Sequence[Band], offered: Sequence[Band], rules: Sequence[Callable[[Side, Side], Pairs]]) -> Pairs:
    """Date by date, each rule gets what the earlier ones have left."""
    pairs: Pairs = {}
    same_origins = {band.origin for band in wanted} <= {band.origin for band in offered}
    stacks = _stacks(wanted) | _stacks(offered)

    def date(band: Band) -> object:
        return (band.origin, band.origin in stacks and band.date) if same_origins else band.date

    for when in dict.fromkeys(map(date, wanted)):
        for rule in rules:
            taken = set(pairs.values())
            left = {i: band for i, band in enumerate(wanted) if date(band) == when and i not in pairs}
            right = {i: band for i, band in enumerate(offered) if date(band) == when and i not in taken}
            pairs |= rule(left, right) if left else {}
    return pairs


def _stacks(bands: Sequence[Band]) -> set[str]:
    """The origins that hold several dates, and so have a name twice."""
    return {origin for (origin, _), times in Counter((band.origin, band.key) for band in bands).items() if times > 1}


def _anonymous(bands: Sequence[Band]) -> bool:
    return all(band.unnamed and not band.wavelength for band in bands)


def _guess(a: Band, b: Band) -> bool:
    """Whether the pair rests on less than equal names or a known meaning."""
    if (a.role and b.role) or (a.wavelength and b.wavelength):
        return False
    if a.role or b.role or a.wavelength or b.wavelength or a.unnamed != b.unnamed:
        return True
    return a.of != b.of or a.number != b.number if a.unnamed else _words(a)[-1:] != _words(b)[-1:]


def _conflict(a: Band, b: Band) -> bool:
    if a.role and b.role:
        return a.role != b.role
    return bool(a.wavelength and b.wavelength and abs(a.wavelength - b.wavelength) > _tolerance(a, b))


def _tolerance(a: Band, b: Band) -> float:
    """How far apart, in nanometres, the centres of one band may lie."""
    return min((band.width / 2 for band in (a, b) if band.width), default=10)


def _by_key(left: Side, right: Side, key: Callable[[Band], object]) -> Pairs:
    found = {key(band): index for index, band in reversed(right.items())}
    pairs: Pairs = {}
    for index, band in left.items():
        if key(band) is not None and key(band) in found and not _conflict(band, right[found[key(band)]]):
            pairs[index] = found.pop(key(band))
    return pairs


def _by_name(left: Side, right: Side) -> Pairs:
    return _by_key(left, right, lambda band: None if band.unnamed else band.key)


def _by_role(left: Side, right: Side) -> Pairs:
    return _by_key(left, right, lambda band: band.role)


def _by_wavelength(left: Side, right: Side) -> Pairs:
    free = {index: band.wavelength for index, band in right.items() if band.wavelength}
    pairs: Pairs = {}
    for exact in (True, False):
        for index, band in left.items():
            if index in pairs or not band.wavelength or not free:
                continue
            distance, nearest = min((abs(centre - band.wavelength), j) for j, centre in free.items())
            other = right[nearest]
            # One narrow channel is not the broad band that happens to contain it.
            alike = not (band.width and other.width) or 0.4 < band.width / other.width < 2.5
            if alike and not _conflict(band, other) and (distance == 0 or not exact):
                pairs[index] = nearest
                del free[nearest]
    return pairs


def _by_number(left: Side, right: Side) -> Pairs:
    """The same place in files of as many bands, where one side says nothing else."""
    if not any(_anonymous([band for band in side.values() if band.of > 1]) for side in (left, right)):
        return {}
    return _by_key(left, right, lambda band: (band.number, band.of) if band.of > 1 else None)


def _by_file_name(left: Side, right: Side) -> Pairs:
    """Band files named for their scene: north_10, north_20 and north_dem pair with south_10, south_20, south_dem."""
    sides = [{i: _words(band) for i, band in side.items() if band.of == 1} for side in (left, right)]
    if len(sides[0]) == len(sides[1]) == 1:
        (index, ours), (other, theirs) = (next(iter(side.items())) for side in sides)
        last = [[word for word in words if word.isalpha()][-1:] for words in (ours, theirs)]
        related = last[0] == last[1] and last[0] not in ([], ["b"], ["band"])
        return {index: other} if related and not _conflict(left[index], right[other]) else {}
    ends = [{tuple(words[len(os.path.commonprefix(list(s.values()))) :]): i for i, words in s.items()} for s in sides]
    shared = [(ends[0][end], ends[1][end]) for end in ends[0] if end in ends[1]]
    return {index: other for index, other in shared if not _conflict(left[index], right[other])}


def _words(band: Band) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", band.key)

"""Default class colours: the customary one where the name tells the cover, and otherwise distinct."""

import colorsys
import math
import re
from collections.abc import Iterator, Sequence
from itertools import count, islice

# The first pattern that starts a word of the name wins, so particular covers come before general ones.
_CUSTOMARY = [
    ("non.?forest|deforest|clear(ed|cut|ing)|logg", "#d9a066"),
    ("burn|fire", "#5c2e23"),
    ("shadow", "#333333"),
    ("cloud", "#e8e8f0"),
    ("snow|ice\\b|glacier", "#d5f0fa"),
    ("mangrove", "#0f9d78"),
    ("marsh|saltmarsh|wetland|swamp|bog|fen\\b|peat|reed", "#5fb5a5"),
    ("beach|sand|dune|desert", "#f5ebc0"),
    ("water(?!melon)|river|lake|sea\\b|ocean|pond|reservoir|lagoon|eau\\b|agua|água|wasser", "#2b6cc4"),
    ("road|asphalt|pave|rail", "#6e6e6e"),
    ("urban|town|city|built|build|develop|settle|village|resid|industr|impervious|roof|hous|ville", "#d7301f"),
    ("forest|tree|wood|conifer|decid|evergreen|broadlea|forêt|bosque|floresta|wald", "#1b6b30"),
    ("shrub|scrub|bush|heath", "#9a9a3c"),
    ("bare|barren|soil|fallow|sediment|mud|dry", "#b58a5a"),
    ("rock|stone|quarry", "#9c948c"),
    ("grass|pasture|meadow|herb|lawn|savann|hay|veget", "#9ed36a"),
    ("crop|agri|farm|field|arable|cultiv|corn|maize|wheat|soy|rice|oat", "#ecc944"),
]
_APART = 48  # the RGB distance at which two colours are easily told apart


def default_colours(names: Sequence[str], given: Sequence[str | None]) -> list[str]:
    """A '#rrggbb' for each name, keeping the colours that are `given`."""
    colours = list(given)
    for index, name in enumerate(names):
        found = (colour for words, colour in _CUSTOMARY if re.search(rf"\b({words})", _spaced(name)))
        if not (colours[index] or name.isdigit()) and (customary := next(found, None)):
            colours[index] = _free(_shades(customary), colours)
    wheel = _wheel()
    return [_fill(colours, index, wheel) for index in range(len(colours))]


def to_rgb(colour: str) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(colour[1:])
    return red, green, blue


def to_hex(rgb: Sequence[float]) -> str:
    return "#" + bytes(round(part) for part in rgb[:3]).hex()


def _spaced(name: str) -> str:
    return name.casefold().replace("_", " ")


def _fill(colours: list[str | None], index: int, wheel: Iterator[str]) -> str:
    # Past a few dozen classes no colour is far from all the others, so the search is short.
    tries = 24 if len(colours) <= 64 else 0
    colour = colours[index] = colours[index] or _free(islice(wheel, tries), colours) or next(wheel)
    return colour


def _free(candidates: Iterator[str], taken: Sequence[str | None]) -> str | None:
    used = [to_rgb(colour) for colour in taken if colour]
    return next((c for c in candidates if all(math.dist(to_rgb(c), other) >= _APART for other in used)), None)


def _shades(colour: str) -> Iterator[str]:
    yield colour
    hue, light, saturation = colorsys.rgb_to_hls(*(part / 255 for part in to_rgb(colour)))
    for turn, lift in ((0, 0.16), (0, -0.16), (-0.05, 0.3), (-0.06, 0), (0.05, -0.28), (0.06, 0.1)):
        yield _from_hls(hue + turn, min(max(light + lift, 0.12), 0.9), saturation)


def _wheel() -> Iterator[str]:
    """Hues a golden angle apart, at changing lightness."""
    for step in count():
        yield _from_hls(0.78 + step * 0.381966, (0.52, 0.68, 0.38)[step % 3], (0.68, 0.5)[step // 3 % 2])


def _from_hls(hue: float, light: float, saturation: float) -> str:
    return to_hex([255 * part for part in colorsys.hls_to_rgb(hue % 1, light, saturation)])

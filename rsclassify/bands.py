"""What a band is, apart from where it is stored, and how the user picks bands."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

from rsclassify.errors import OptionError, listing

MOST_BANDS = 2048
GRASS = "GRASS signatures"  # the origin of bands that are known only by a label from GRASS
STORED = "stored numbers"  # the units of a model's band that wants no scale or offset applied


@dataclass(frozen=True)
class Band:
    name: str
    wavelength: float | None = None  # centre, in nanometres
    width: float | None = None  # full width at half maximum, in nanometres
    units: str | None = None
    role: str | None = None  # such as 'red': what makes bands of two sensors the same band
    categorical: bool = False
    origin: str = ""  # the product or file that it came from, which tells the dates of a stack apart
    date: int = 0  # its place among the stack's bands of the same name or role
    number: int = 1  # its place in its file
    of: int = 1  # how many bands that file has
    nodata: float | None = None  # what --nodata said, which also holds for untagged scenes that a model is given

    @property
    def unnamed(self) -> bool:
        return bool(re.fullmatch(r"(band|layer|channel)[ _]?\d+", self.name, re.IGNORECASE))

    @property
    def label(self) -> str:
        """A name that is unique in a stack of dates."""
        return f"{self.name}#{self.date + 1}" if self.date else self.name

    @property
    def key(self) -> str:
        return band_key(self.name)

    def shares_units(self, other: Band) -> bool:
        """Unless both state their units and disagree. Plain 'reflectance' goes with any level of it."""
        ours, theirs = (set((band.units or "").casefold().split()) for band in (self, other))
        return ours <= theirs or theirs <= ours

    def __str__(self) -> str:
        meaning = self.role or (self.wavelength and f"{self.wavelength:g} nm")
        return f"{self.label} ({meaning})" if meaning and meaning != self.key else self.label


@lru_cache(MOST_BANDS)
def band_key(name: str) -> str:
    """The form in which band names are compared: B02, b2 and SR_B2 are one."""
    return re.sub(r"^(?:s[rt]_)?b0?(?=\d)", "b", name.strip().casefold())


def numbered_bands(count: int) -> tuple[Band, ...]:
    return tuple(Band(f"band {number}", number=number, of=count) for number in range(1, count + 1))


def measured_bands(bands: Sequence[Band]) -> list[int]:
    """The positions of those that are not categorical."""
    return [index for index, band in enumerate(bands) if not band.categorical]


def pick_bands(
    bands: Sequence[Band],
    numbers: Sequence[int | None],
    choice: Sequence[str],
    option: str,
    unfit: Collection[int] = (),
) -> list[int]:
    """Positions of the bands that `choice` gives by name, role, number, range or wavelength, in its order.

    Ranges and wavelengths pass over the `unfit` positions, which only a name or number picks.
    """
    picked: list[int] = []
    for text in choice:
        for term in [text] if _named(bands, numbers, text) else filter(None, map(str.strip, text.split(","))):
            named = _named(bands, numbers, term)
            found = named or _by_wavelength(bands, term) or _ranged(bands, numbers, term)
            if not found:
                known = listing((f"{n}: {band}" if n else band for n, band in zip(numbers, bands, strict=True)), 14)
                raise OptionError(
                    f"{option}: no band matches '{term}'. Give names, numbers, ranges (2-5) or wavelengths "
                    f"(450-900nm) of these: {known}."
                )
            picked += named or [index for index in found if index not in unfit]
    return list(dict.fromkeys(picked))


def _named(bands: Sequence[Band], numbers: Sequence[int | None], term: str) -> list[int]:
    if term.strip().isdecimal():
        return [index for index, number in enumerate(numbers) if number == int(term)]
    key = band_key(term)
    by_name = [index for index, band in enumerate(bands) if key in (band.key, f"{band.key}#{band.date + 1}")]
    return by_name or [index for index, band in enumerate(bands) if key == band.role]


def _ranged(bands: Sequence[Band], numbers: Sequence[int | None], term: str) -> list[int]:
    ends = [_named(bands, numbers, end) for end in re.split(r"\s*[-–:]\s*", term)]
    if len(ends) != 2:
        return []
    return [index for first, last in zip(*ends, strict=False) for index in range(first, last + 1)]


def _by_wavelength(bands: Sequence[Band], term: str) -> list[int]:
    parsed = re.fullmatch(r"(\d+\.?\d*)\s*(?:(?:nm|[uµ]m)?\s*[-–:]\s*(\d+\.?\d*)\s*)?(nm|[uµ]m)", term, re.IGNORECASE)
    known = {index: band.wavelength for index, band in enumerate(bands) if band.wavelength}
    if not parsed or not known:
        return []
    unit = 1 if parsed[3].lower() == "nm" else 1000
    low = float(parsed[1]) * unit
    if parsed[2]:
        return [index for index, centre in known.items() if low <= centre <= float(parsed[2]) * unit]
    nearest = min(abs(centre - low) for centre in known.values())
    return [i for i, centre in known.items() if abs(centre - low) == nearest <= max(bands[i].width or 0, 20)]

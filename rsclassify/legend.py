"""The classes of a model or a map: their codes, names and colours."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

from rsclassify.colours import default_colours
from rsclassify.errors import InputError, listing

MOST_CLASSES = 1000
UNCLASSIFIED_NAME = "Unclassified"
_RANGES = {"uint8": (0, 255), "uint16": (0, 65535), "int16": (-32768, 32767), "int32": (-(2**31), 2**31 - 1)}


@dataclass(frozen=True)
class LandClass:
    code: int
    name: str
    colour: str  # '#rrggbb'
    parent: LandClass | None = None  # the map class that this training class is merged into


@dataclass(frozen=True)
class Legend:
    """Classes in code order. Arrays with one entry a class follow this order."""

    classes: tuple[LandClass, ...]

    @classmethod
    def of(cls, codes: Iterable[int], names: Sequence[str | None] = (), colours: Sequence[str | None] = ()) -> Legend:
        """A legend in which a missing name is the code, and a missing colour suits the name."""
        codes = [int(code) for code in codes]
        check_class_count(len(codes))
        if too_wide := [code for code in codes if abs(code) >= 2**31]:
            raise InputError(f"Class code {too_wide[0]} does not fit a 32-bit map. Use smaller codes.")
        unset = [None] * len(codes)
        rows = sorted(zip(codes, names or unset, colours or unset, strict=True), key=lambda row: row[0])
        titles = [name or str(code) for code, name, _ in rows]
        painted = default_colours(titles, [colour for _, _, colour in rows])
        return cls(tuple(map(LandClass, sorted(codes), titles, painted, strict=True)))

    @classmethod
    def from_labels(cls, labels: Iterable[Any]) -> Legend:
        """Whole numbers are kept as codes. Text gets 1..K, sorted after trimming and case-folding."""
        counted = Counter(labels)
        if all(as_code(label) is not None for label in counted):
            return cls.of({as_code(label) or 0 for label in counted})
        if fractions := [label for label in counted if isinstance(label, Real) and as_code(label) is None]:
            raise InputError(f"Classes must be text or whole numbers, not {listing(fractions, 3)}. Check --field.")
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for label, times in counted.items():
            spellings[fold(label)][tidy(label)] += times
        return cls.of(range(1, len(spellings) + 1), [usual_spelling(spellings[key]) for key in sorted(spellings)])

    def __len__(self) -> int:
        return len(self.classes)

    def __iter__(self) -> Iterator[LandClass]:
        return iter(self.classes)

    def __getitem__(self, index: int) -> LandClass:
        return self.classes[index]

    @property
    def codes(self) -> list[int]:
        return [entry.code for entry in self]

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self]

    @property
    def all_names(self) -> list[str]:
        """And last that of the pixels without a class, in brackets if a class has the same."""
        clashes = fold(UNCLASSIFIED_NAME) in self._positions
        return [*self.names, f"({UNCLASSIFIED_NAME})" if clashes else UNCLASSIFIED_NAME]

    def find(self, label: Any) -> int | None:
        """The position of the class that has this name or, failing that, this code."""
        by_name, by_code = self._positions.get(fold(label)), self._positions.get(as_code(label))
        first, second = (by_name, by_code) if isinstance(label, str) else (by_code, by_name)
        return second if first is None else first

    def index(self, label: Any, where: str) -> int:
        position = self.find(label)
        if position is None:
            known = listing((f"{c.code} {c.name}" if c.name != str(c.code) else c.name for c in self), 20)
            raise InputError(f"{where}: '{label}' is not a class. The classes are: {known}.")
        return position

    @cached_property
    def _positions(self) -> dict[str | int | None, int]:
        return {key: index for index, entry in enumerate(self) for key in (fold(entry.name), entry.code)}

    @cached_property
    def merged(self) -> Legend:
        """The classes of the map, in which subclasses have become their parent."""
        return Legend(tuple(sorted({entry.parent or entry for entry in self}, key=lambda entry: entry.code)))

    @cached_property
    def merged_positions(self) -> list[int]:
        """For each class, its position in `merged`."""
        positions = {entry: index for index, entry in enumerate(self.merged)}
        return [positions[entry.parent or entry] for entry in self]

    @cached_property
    def storage(self) -> tuple[str, int, int]:
        """The narrowest type for a map of these classes, then its nodata and Unclassified values."""
        codes = set(self.codes)
        for dtype, (low, high) in _RANGES.items():
            free = [value for value in range(high, max(high - len(codes) - 2, 0), -1) if value not in codes]
            free[1:1] = [] if 0 in codes else [0]
            if low <= min(codes) and max(codes) <= high and len(free) >= 2:
                highest, other = free[:2]
                return (dtype, other, highest) if other == 0 else (dtype, highest, other)
        raise AssertionError("codes are checked to fit 32 bits")

    def to_list(self) -> list[dict[str, Any]]:
        def plain(entry: LandClass) -> dict[str, Any]:
            parent = {"parent": plain(entry.parent)} if entry.parent else {}
            return {"code": entry.code, "name": entry.name, "colour": entry.colour, **parent}

        return [plain(entry) for entry in self]

    @classmethod
    def from_list(cls, rows: Iterable[dict[str, Any]]) -> Legend:
        def entry(row: dict[str, Any]) -> LandClass:
            if not re.fullmatch("#[0-9a-fA-F]{6}", row["colour"]):
                raise ValueError(f"'{row['colour']}' is not a colour")
            parent = entry(row["parent"]) if "parent" in row else None
            return LandClass(int(row["code"]), str(row["name"]), row["colour"], parent)

        return cls(tuple(map(entry, rows)))


def check_class_count(count: int) -> None:
    if count > MOST_CLASSES:
        raise InputError(
            f"There are {count:,} or more classes, and the limit is {MOST_CLASSES:,}. "
            "Was an id field, or a raster that holds no labels, chosen by mistake?"
        )


def tidy(label: Any) -> str:
    """A name without stray spaces or control characters, and with accents in one encoding."""
    return " ".join(re.sub("[\x00-\x1f\x7f\u200b\ufeff]", " ", unicodedata.normalize("NFC", str(label))).split())


def fold(label: Any) -> str:
    """The form in which two names are compared."""
    return unicodedata.normalize("NFKC", tidy(label)).casefold()


def as_code(label: Any) -> int | None:
    """The whole number that a label is, or spells."""
    if isinstance(label, str):
        whole = re.fullmatch(r"([+-]?\d+)(?:[.,]0{1,2})?", label.strip())
        return int(whole[1]) if whole else None
    return int(label) if float(label).is_integer() else None


def usual_spelling(spellings: Counter[str]) -> str:
    return min(spellings, key=lambda name: (-spellings[name], name.isupper(), name))

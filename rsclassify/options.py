"""Every option, with its default, range and help, written once for the API, the command line and the QGIS plugin.

A Python keyword `min_posterior` is `--min-posterior` on the command line; a flag that is on by default is `--no-...`.
"""

import difflib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Literal, Self

from rsclassify.errors import OptionError


@dataclass(frozen=True)
class Method:
    module: str  # in rsclassify.models.methods
    options: tuple[str, ...] = ()  # the `Fitting` options that it reads, besides priors and seed
    gaussian: bool = False
    posteriors: bool = True
    sees_categories: bool = False  # it is handed categorical bands, which otherwise become frequency tables


_REDUCTION = ("components", "select")
_ANY = (*_REDUCTION, "calibrate")
METHODS = {
    "ml": Method("maximum_likelihood", (*_ANY, "regularize"), gaussian=True),
    "linear": Method("linear", (*_ANY, "regularize"), gaussian=True),
    "min-distance": Method("minimum_distance", (*_ANY, "regularize"), gaussian=True),
    "naive-bayes": Method("naive_bayes", (*_ANY, "regularize", "density"), gaussian=True),
    "binary": Method("binary", ("select", "calibrate"), sees_categories=True),
    "knn": Method("neighbours", (*_ANY, "neighbours")),
    "parzen": Method("parzen", (*_ANY, "bandwidth")),
    "mixture": Method("mixture", (*_ANY, "regularize"), gaussian=True),
    "sam": Method("spectral_angle", ("select", "library"), posteriors=False, sees_categories=True),
    "svm": Method("support_vectors", _ANY),
    "mlp": Method("perceptron", _ANY),
    "random-forest": Method("forest", _ANY),
}


FILE_METAVARS = ("FILE", "AREA", "PRIORS")  # of the options whose value may be a path


@dataclass(frozen=True)
class Option:
    """Values of kind 'text' and 'path' pass as they are, so Python may give objects such as a GeoDataFrame."""

    kind: Literal["flag", "int", "float", "text", "texts", "path"]
    help: str
    metavar: str | None = None
    short: str | None = None
    choices: Sequence[str] = ()
    within: str | None = None  # an interval, such as '(0, 1]'

    def accept(self, value: Any, flag: str) -> Any:
        if self.kind == "texts":
            return tuple(map(str, value if isinstance(value, Iterable) and not isinstance(value, str) else [value]))
        if self.choices and value not in self.choices:
            raise OptionError(f"{flag} cannot be '{value}'. Choose one of: {', '.join(self.choices)}.")
        if self.kind in ("int", "float"):
            return number(value, flag, self.within or "(-inf, inf)", whole=self.kind == "int")
        return value

    def plain(self, value: Any) -> Any:
        """As outputs record it. A path loses its folder, and an address its query too."""
        if isinstance(value, str) and self.kind != "path" and self.metavar not in FILE_METAVARS:
            return value
        if isinstance(value, str | os.PathLike):
            return os.path.basename(os.fspath(value).partition("?")[0])
        if isinstance(value, tuple | list):
            return [self.plain(item) for item in value]
        return value if isinstance(value, int | float | None) else type(value).__name__


@dataclass(frozen=True, eq=False)
class InMemory:
    """An array, as the value of an option that otherwise names a raster file."""

    name: str
    layers: Sequence[Any]  # a `Layer` for each band


def option(default: Any, kind: Any, help: str, metavar: str | None = None, **details: Any) -> Any:
    return field(default=default, metadata={"option": Option(kind, help, metavar, **details)})


def flag_of(name: str, default: Any = None) -> str:
    return ("--no-" if default is True else "--") + name.replace("_", "-")


def number(value: Any, flag: str, within: str = "(-inf, inf)", whole: bool = False) -> Any:
    low, high = map(float, within[1:-1].split(","))
    try:
        parsed = float(value)
    except TypeError, ValueError:
        parsed = float("nan")
    above, below = (
        parsed >= low if within[0] == "[" else parsed > low,
        parsed <= high if within[-1] == "]" else parsed < high,
    )
    if not (above and below) or (whole and not parsed.is_integer()):
        raise OptionError(f"{flag} must be a {'whole ' * whole}number in {within}, not '{value}'.")
    return int(parsed) if whole else parsed


@dataclass(frozen=True)
class Options:
    """A group of options that one stage of the work reads. A keyword given as None keeps its default."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            if value is not None and entry.default is not MISSING:
                object.__setattr__(self, entry.name, entry.metadata["option"].accept(value, flag_of(entry.name)))

    @classmethod
    def keywords(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the keywords that belong to this group."""
        return {entry.name: options[entry.name] for entry in fields(cls) if options.get(entry.name) is not None}

    @classmethod
    def pick(cls, options: Mapping[str, Any]) -> Self:
        return cls(**cls.keywords(options))

    @classmethod
    def only(cls, options: Mapping[str, Any]) -> Self:
        check_keywords(options, cls)
        return cls.pick(options)

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults, as plain values that give away no folder names."""
        changed = {}
        for entry in fields(self):
            plain = entry.metadata["option"].plain
            if (value := plain(getattr(self, entry.name))) != plain(entry.default):
                changed[entry.name] = value
        return changed


def check_keywords(options: Mapping[str, Any], *groups: type[Options]) -> None:
    known = [entry.name for group in groups for entry in fields(group)]
    for name in options:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            cure = f"Did you mean '{close[0]}'?" if close else f"The options are: {', '.join(dict.fromkeys(known))}."
            raise OptionError(f"'{name}' is not an option of this step. {cure}")


@dataclass(frozen=True)
class Reading(Options):
    """Reading the image"""

    bands: tuple[str, ...] = option(
        (), "texts", "Bands to use: names, numbers or ranges, as in B04,2-5,450-900nm.", "LIST"
    )
    categorical: tuple[str, ...] = option((), "texts", "Bands that hold categories, such as soil type.", "LIST")
    nodata: Any = option(
        None, "text", "A stored value that also means missing; 'none' takes every value as data.", "VALUE"
    )
    scale: float | None = option(
        None, "float", "Multiply stored values by this, whatever the metadata says.", within="(0, inf)"
    )
    offset: float | None = option(None, "float", "Add this after scaling, whatever the metadata says.")
    mask: Any = option(None, "path", "Leave out what these polygons, or this raster's non-zero pixels, cover.")
    invert_mask: bool = option(False, "flag", "Keep only what --mask covers.")
    aoi: Any = option(None, "text", "Map only this area: polygons, a raster, or XMIN,YMIN,XMAX,YMAX.", "AREA")
    keep_clouds: bool = option(False, "flag", "Do not mask a product's cloud and shadow.")
    cloud_buffer: int = option(0, "int", "Widen the cloud mask by this many pixels.", within="[0, 256]")
    resolution: float | None = option(
        None, "float", "Pixel size in the image's units; by default the finest band's.", within="(0, inf)"
    )
    resampling: str = option(
        "nearest", "text", "How bands on other grids are aligned.", choices=("nearest", "bilinear", "cubic", "average")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.invert_mask and self.mask is None:
            raise OptionError("--invert-mask does nothing alone. Add --mask.")
        word = str(self.nodata).casefold()
        if self.nodata is not None:
            value = word if word == "none" else None if word == "nan" else number(word, "--nodata, unless none,")
            object.__setattr__(self, "nodata", value)


@dataclass(frozen=True)
class Labelling(Options):
    """Reading the labels"""

    field: str | None = option(
        None, "text", "The attribute that holds the class; by default the one plausible field.", "NAME", short="-f"
    )
    layer: str | None = option(None, "text", "The layer to read, in a file that has several.", "NAME")
    layers_as_classes: bool = option(False, "flag", "Read every layer or KML folder, with its name as the class.")
    legend: Any = option(None, "path", "A table of code, name, colour and, to merge subclasses, parent.")
    exclude_class: tuple[str, ...] = option(
        (), "texts", "Leave out this class, by name or code. May be repeated.", "CLASS"
    )
    encoding: str | None = option(None, "text", "Text encoding of a shapefile or CSV file, such as cp1252.", "NAME")


_PRIORS = "equal, sample, a table of class and prior, or a raster with one band a class."
_SEED = "Seed of everything random."


@dataclass(frozen=True)
class Fitting(Options):
    """Training"""

    method: str = option("ml", "text", "The classifier; ml is Gaussian maximum likelihood.", choices=tuple(METHODS))
    regularize: Any = option(
        "auto",
        "text",
        "auto, an amount up to 1, or none (also 0): the textbook estimate, with uncalibrated posteriors.",
        "HOW",
    )
    priors: Any = option(None, "text", f"{_PRIORS} By default equal. The model keeps them.", "PRIORS")
    calibrate: bool = option(True, "flag", "Keep the method's own posteriors, which are mostly overconfident.")
    components: int | None = option(
        None, "int", "Reduce the bands to N noise-whitened (MNF) components.", within="[1, 2048]"
    )
    select: int | None = option(None, "int", "Keep only the N most telling bands.", within="[1, 2048]")
    density: str = option(
        "gaussian", "text", "For naive-bayes: each band's density.", choices=("gaussian", "histogram")
    )
    neighbours: int | None = option(
        None, "int", "For knn: k; by default chosen by validation.", short="-k", within="[1, 1000]"
    )
    bandwidth: float | None = option(
        None, "float", "For parzen: in standard deviations; by default chosen by validation.", within="(0, inf)"
    )
    library: Any = option(None, "path", "For sam: spectra (ENVI .sli or CSV) in place of training areas.")
    seed: int = option(0, "int", _SEED, within="[0, 4294967295]")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.regularize not in ("auto", "none"):
            amount = number(self.regularize, "--regularize, unless auto or none,", "[0, 1]")
            object.__setattr__(self, "regularize", amount or "none")


@dataclass(frozen=True)
class Deciding(Options):
    """The decision"""

    priors: Any = option(None, "text", f"{_PRIORS} By default those that the model was trained with.", "PRIORS")
    prior_mix: float = option(0.1, "float", "Share of equal priors mixed into a prior raster.", within="[0, 1]")
    loss: Any = option(None, "path", "Minimise expected loss: a table with true classes as rows, decisions as columns.")
    likelihood_ratio: float | None = option(
        None,
        "float",
        "Of two classes, the lower code wins where it is at least T times as likely.",
        "T",
        within="(0, inf)",
    )
    reject: float | None = option(
        None,
        "float",
        "Unclassified when less typical of the class than all but a share P of its members.",
        "P",
        within="(0, 1)",
    )
    min_posterior: float | None = option(
        None, "float", "Unclassified when the class's posterior is below P.", "P", within="(0, 1]"
    )
    max_angle: float | None = option(
        None, "float", "For sam: Unclassified beyond this angle, in radians.", "RADIANS", within="(0, 1.571]"
    )
    randomize: bool = option(False, "flag", "Draw each label from the posterior.")
    seed: int = option(0, "int", _SEED, within="[0, 4294967295]")
    smooth: bool = option(
        False, "flag", "Let neighbours sway each pixel's posteriors, keeping edges and thin features."
    )
    smooth_strength: float = option(1.0, "float", "How much, as a multiple of the usual.", within="(0, 10]")
    majority: bool = option(False, "flag", "Give each pixel the commonest class of its 3 x 3 neighbourhood.")
    allow_mismatch: bool = option(False, "flag", "Classify a scene that seems to be in other units than the model.")


@dataclass(frozen=True)
class Saving(Options):
    """Outputs"""

    cog: bool = option(False, "flag", "Write Cloud Optimized GeoTIFFs, with overviews.")
    overwrite: bool = option(False, "flag", "Replace existing outputs.")


@dataclass(frozen=True)
class Writing(Saving):
    """Outputs"""

    posteriors: bool = option(True, "flag", "Do not write the posterior bands.")
    posterior_dtype: str = option(
        "uint16", "text", "How posteriors are stored.", choices=("uint16", "uint8", "float32")
    )
    confidence: bool = option(
        False, "flag", "Also write top posterior, margin, entropy and, from a Gaussian model, typicality."
    )
    risk: bool = option(False, "flag", "Also write the expected loss of each decision.")


@dataclass(frozen=True)
class Running(Options):
    """Resources"""

    workers: int | None = option(None, "int", "Threads; by default every core that may be used.", within="[1, 1024]")
    memory: Any = option(
        None, "text", "Memory for pixels in flight, in MB or as 2GB; by default 128 MB a worker.", "SIZE"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.memory is not None:
            size, unit = re.findall(r"^(.*?)\s*([kmg]?)i?b?$", str(self.memory).lower().strip())[0]
            megabytes = number(size, "--memory", "(0, inf)") * {"k": 1 / 1024, "g": 1024}.get(unit, 1)
            object.__setattr__(self, "memory", megabytes)

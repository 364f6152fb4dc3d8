"""A fitted model, and its file."""

from dataclasses import asdict, astuple, dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from rsclassify import __version__
from rsclassify.bands import Band
from rsclassify.errors import InputError, listing
from rsclassify.hashing import digest
from rsclassify.heap import make_room
from rsclassify.legend import Legend
from rsclassify.models.affine import Affine
from rsclassify.models.classifier import Classifier, require
from rsclassify.models.decision import Decision
from rsclassify.models.envelope import Envelope
from rsclassify.models.plain import from_plain, to_plain
from rsclassify.models.signatures import read_signatures, signature_file
from rsclassify.models.tails import Tails
from rsclassify.models.tempering import Doubt
from rsclassify.options import METHODS, Deciding
from rsclassify.samples import Footprint
from rsclassify.staging import PathLike, write_file
from rsclassify.tables import Result, Table

FORMAT, FORMAT_VERSION = "rsclassify-model", 1
_LARGEST_FILE = 1 << 30


@dataclass(frozen=True, eq=False, repr=False)
class Model(Result):
    method: str
    legend: Legend
    bands: tuple[Band, ...]
    counts: np.ndarray  # training pixels a class; zeros if the model had none
    priors: np.ndarray
    classifier: Classifier
    temperature: float = 1.0  # log-likelihoods are divided by this
    doubt: Doubt | None = None
    prior_raster: str | None = None  # stands for `priors` when a scene is classified
    notes: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    tails: Tails | None = None
    envelope: Envelope | None = None
    contrast: Affine | None = None  # what shows edges to smoothing
    footprints: tuple[Footprint, ...] = ()

    def __post_init__(self) -> None:
        classes = len(self.legend)
        require(self.classifier.shape == (classes, len(self.bands)), "parameters for each class and band")
        require(self.legend.codes == sorted(set(self.legend.codes)), "classes in code order")
        require(not self.contrast or self.contrast.shape[1] == len(self.bands), "a contrast weight for each band")
        require(self.counts.shape == self.priors.shape == (classes,), "a count and a prior for each class")
        require(not self.tails or all(x.shape == (classes,) for x in astuple(self.tails)), "tails for each class")
        require(self.priors.min() >= 0 < self.priors.sum() and self.temperature > 0, "positive priors and temperature")

    def predict(self, pixels: Any, **deciding: Any) -> np.ndarray:
        """The class code of each spectrum in (..., bands), under the decision options given.

        A spectrum with NaN gets the nodata value of `legend.merged.storage`, and a rejected one its Unclassified.
        """
        return Decision.of(self, Deciding.only(deciding)).codes_of(self._spectra(pixels))

    def predict_proba(self, pixels: Any, **deciding: Any) -> np.ndarray:
        """Float64 (..., classes) posteriors in code order; NaN for a spectrum with NaN."""
        return Decision.of(self, Deciding.only(deciding)).posteriors_of(self._spectra(pixels))

    def _spectra(self, pixels: Any) -> np.ndarray:
        spectra = np.ma.filled(pixels.astype(float), np.nan) if np.ma.isMaskedArray(pixels) else np.asarray(pixels)
        source = self.bands[0].of
        if spectra.shape[-1:] == (len(self.bands),):
            return spectra
        if spectra.shape[-1:] == (source,) and len({(band.origin, band.of) for band in self.bands}) == 1:
            return spectra[..., [band.number - 1 for band in self.bands]]
        raise InputError(f"The model needs {len(self.bands)} bands on the last axis, but the shape is {spectra.shape}.")

    def save(self, path: PathLike, overwrite: bool = False) -> Path:
        return write_file(path, self.json, overwrite)

    @cached_property
    def json(self) -> bytes:
        """One line for each field."""
        plain = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__, **to_plain(self)}
        parts: list[Any] = []
        for key, value in plain.items():
            line = orjson.dumps({key: value}, option=orjson.OPT_SERIALIZE_NUMPY)
            parts += b",\n" if parts else b"{\n", memoryview(line)[1:-1]  # a forest is too large to copy lightly
        make_room(sum(map(len, parts)))
        return b"".join([*parts, b"\n}\n"])

    @cached_property
    def fingerprint(self) -> str:
        """Of the fields without the header, so that an upgrade does not outdate the model's maps."""
        return digest(memoryview(self.json)[self.json.index(b'"method":') :])

    def to_dict(self) -> dict[str, Any]:
        rows = zip(self.legend.to_list(), self.counts.tolist(), self.priors.tolist(), strict=True)
        return {
            "method": self.method,
            "classes": [{**entry, "pixels": pixels, "prior": prior} for entry, pixels, prior in rows],
            "bands": [dict(vars(band)) for band in self.bands],
            "temperature": self.temperature,
            "doubt": self.doubt and asdict(self.doubt),
            "notes": list(self.notes),
            "settings": self.settings,
            "fingerprint": self.fingerprint,
        }

    def summary(self) -> Table:
        rows = [[c.code, c.name, int(n), p] for c, n, p in zip(self.legend, self.counts, self.priors, strict=True)]
        used = f", by field '{self.settings['field']}'" if self.settings.get("field") else ""
        title = f"Model: {self.method}, on {len(self.bands)} bands{used}"
        return Table(
            title,
            ["Code", "Class", "Training pixels", "Prior"],
            rows,
            {"Code": "d", "Prior": ".3f"},
            " ".join(self.notes),
        )

    def tables(self) -> list[Table]:
        units = sorted({band.units or "as stored" for band in self.bands})
        facts = [["Bands", listing(self.bands, 14)], ["Units", listing(units)], ["Fingerprint", self.fingerprint]]
        return [self.summary(), Table("Input", [], facts), *self.classifier.tables(self.legend, self.bands)]


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def is_model(path: PathLike) -> bool:
    """Whether a file says that it is one, whatever its name. It may still be damaged."""
    try:
        return bool(signature_file(path)) or _names_format(path)
    except OSError:
        return False


def _names_format(path: PathLike) -> bool:
    """We write the format first, but an editor may have sorted the keys of a small file."""
    mark = f'"{FORMAT}"'.encode()
    with open(path, "rb") as file:
        start = file.read(4096)
        return start.lstrip().startswith(b"{") and (mark in start or mark in start + file.read(1 << 24))


def load_model(path: PathLike) -> Model:
    """From our own file, or from GRASS signatures."""
    try:
        if signatures := signature_file(path):
            return Model(**read_signatures(signatures))
        with open(path, "rb") as file:
            if not file.read(4096).lstrip().startswith(b"{"):
                raise ValueError("it is not JSON")
            if Path(path).stat().st_size > _LARGEST_FILE:
                raise ValueError("it is past the limit of 1 GB")
            if not _names_format(path):
                raise ValueError(f"it lacks format '{FORMAT}'")
            file.seek(0)
            plain = orjson.loads(file.read())
        require(plain.get("format") == FORMAT, f"format '{FORMAT}'")
        if plain["version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by rsclassify {plain['written_by']}. Upgrade to read it.")
        # These imports register every kind of classifier that training could have made.
        for module in ("fitting", f"methods.{METHODS[plain['method']].module}"):
            import_module(f"rsclassify.models.{module}")
        return from_plain(plain, Model)
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from error
    except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is not a whole rsclassify model: {cause}. Make one with `rsclassify train`."
        ) from error

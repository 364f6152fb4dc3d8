"""Which options mean something together, so that the rest is refused before any work."""

import os
from collections.abc import Mapping

from rsclassify.addresses import is_address
from rsclassify.errors import OptionError
from rsclassify.options import METHODS, Deciding, Fitting, InMemory, Writing, flag_of

_RIVALS = [
    ("likelihood_ratio", "priors", "the ratio replaces priors and loss"),
    ("likelihood_ratio", "loss", "the ratio replaces priors and loss"),
    ("likelihood_ratio", "randomize", "each of them chooses the label"),
    ("loss", "randomize", "each of them chooses the label"),
    ("smooth", "majority", "each of them is a spatial filter"),
    ("majority", "risk", "the risk would be that of the labels before the filter"),
]
_NEED_POSTERIORS = ("priors", "loss", "likelihood_ratio", "min_posterior", "randomize", "smooth", "confidence", "risk")


def check_fitting(fitting: Fitting) -> None:
    _check_priors(fitting.priors)
    for name in fitting.changed().keys() - {"method", "seed", *METHODS[fitting.method].options}:
        if name != "priors":
            takers = [method for method, traits in METHODS.items() if name in traits.options]
            flag = flag_of(name, getattr(Fitting, name))
            raise OptionError(f"{flag} means nothing to --method {fitting.method}. It is for: {', '.join(takers)}.")
        _check_posteriors(fitting.method, name)


def check_training(training: object, fitting: Fitting) -> None:
    check_fitting(fitting)
    if training is None and fitting.library is None:
        raise OptionError("Give training areas with -t, or spectra with --method sam --library FILE.")
    if training is not None and fitting.library is not None:
        raise OptionError("--library takes the place of training areas. Give one or the other.")
    if fitting.library is not None and fitting.select:
        raise OptionError("--select needs training pixels, which a library does not have. Use --bands.")


def check_rules(method: str, deciding: Deciding, classes: int | None = None, writing: Writing | None = None) -> None:
    _check_priors(deciding.priors)
    given = deciding.changed() | (writing.changed() if writing else {})
    for first, second, reason in _RIVALS:
        if first in given and second in given:
            raise OptionError(f"{flag_of(first)} and {flag_of(second)} cannot be combined: {reason}. Drop one.")
    for name in given.keys() & _NEED_POSTERIORS:
        _check_posteriors(method, name)
    if "smooth_strength" in given and not deciding.smooth:
        raise OptionError("--smooth-strength does nothing alone. Add --smooth.")
    if deciding.max_angle and METHODS[method].posteriors:
        raise OptionError(f"--max-angle is for --method sam, not {method}. Use --min-posterior or --reject.")
    if deciding.reject and not METHODS[method].gaussian:
        cure = "--min-posterior" if METHODS[method].posteriors else "--max-angle"
        raise OptionError(f"--reject needs Gaussian classes, which --method {method} does not have. Use {cure}.")
    if deciding.likelihood_ratio and classes not in (None, 2):
        raise OptionError(f"--likelihood-ratio needs two classes, and there are {classes}. Use --priors or --loss.")


def check_untrained(fitting: Fitting, deciding: Deciding, writing: Writing) -> None:
    """What can be told of the rules before there is a model."""
    check_rules(fitting.method, deciding, writing=writing)
    if deciding.reject and fitting.density == "histogram":
        raise OptionError("--reject needs Gaussian classes, which --density histogram lacks. Use --min-posterior.")


def _check_priors(priors: object) -> None:
    if not isinstance(priors, str | os.PathLike | Mapping | InMemory | None):
        raise OptionError("Give priors as 'equal', 'sample', a file, or a mapping from class to prior.")
    named = isinstance(priors, str | os.PathLike) and priors not in ("equal", "sample")
    if named and not (is_address(str(priors)) or os.path.exists(str(priors))):
        raise OptionError(f"--priors cannot be '{priors}', which is no file. Give equal, sample, a table or a raster.")


def _check_posteriors(method: str, name: str) -> None:
    if not METHODS[method].posteriors:
        raise OptionError(
            f"{flag_of(name)} needs posteriors, and --method {method} gives angles. Drop it or change method."
        )

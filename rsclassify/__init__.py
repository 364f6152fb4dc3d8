"""Land-cover maps from imagery and training polygons, by maximum likelihood and other Bayes rules."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `rsclassify --help` imports nothing heavy.
_HOMES = {
    "errors": ["RsclassifyError", "InputError", "OptionError", "OutputError", "RsclassifyWarning"],
    "legend": ["Legend", "LandClass"],
    "bands": ["Band"],
    "samples": ["Samples"],
    "geo.scene": ["Scene"],
    "geo.opening": ["open_scene"],
    "geo.maps": ["ClassMap", "open_map"],
    "sampling.scenes": ["sample"],
    "models.model": ["Model", "load_model"],
    "models.fitting": ["fit"],
    "engine.classification": ["classify"],
    "engine.arrays": ["classify_array", "ClassArrays"],
    "engine.unmixing": ["Fractions"],
    "unmixing": ["unmix"],
    "workflow": ["train", "map_scene"],
    "accuracy.inspection": ["inspect", "Inspection"],
    "accuracy.sample_design": ["design", "SampleDesign"],
    "accuracy.assessment": ["assess", "Assessment"],
    "accuracy.tabulation": ["areas"],
    "accuracy.area_tables": ["Areas"],
    "batches.running": ["batch"],
    "batches.summaries": ["Batch"],
    "batches.mosaics": ["mosaic"],
    "report.pages": ["write_report"],
    "report.sheets": ["write_csv"],
    "report.charts": ["plot_matrix", "plot_areas", "plot_separability", "plot_bands"],
    "report.spectra": ["plot_signatures", "plot_scatter"],
    "report.plates": ["plot_map", "plot_confidence"],
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'rsclassify' has no attribute {name!r}")
    return getattr(import_module(f"rsclassify.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

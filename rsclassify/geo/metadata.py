"""How a product's stored numbers become physical values, from its Landsat MTL, Sentinel-2 MTD or STAC file."""

import math
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from xml.etree import ElementTree

import orjson

from rsclassify.bands import band_key
from rsclassify.errors import InputError
from rsclassify.geo.datasets import stem
from rsclassify.geo.packages import Package
from rsclassify.geo.sensors import SENTINEL_2, split_name

SURFACE, TOP_OF_ATMOSPHERE = "surface reflectance", "top-of-atmosphere reflectance"
METADATA_NAME = re.compile(r"(.+)_MTL\.(txt|xml|json)$|MTD_MSIL(1C|2A)\.xml$", re.IGNORECASE)


@dataclass(frozen=True)
class Conversion:
    scale: float
    offset: float
    units: str | None


Conversions = dict[str, Conversion]  # by band key


def find_conversions(package: Package, product: str) -> tuple[str | None, Conversions]:
    """The member of the package that describes the product, and what it says."""
    for member in sorted(package.members, key=lambda name: not name.endswith(".txt")):
        name = PurePosixPath(member).name
        found = METADATA_NAME.match(name)
        try:
            if found and found[1] == product:
                return member, _landsat(_mtl_groups(package.read(member), found[2].lower()))
            if found and found[3] and re.search(SENTINEL_2.pattern, product):
                return member, _sentinel_2(ElementTree.fromstring(package.read(member)))
        except (ValueError, KeyError, TypeError, ElementTree.ParseError) as error:
            raise InputError(f"{name} is damaged or incomplete ({error}). Download the product again.") from error
    items = [name for name in package.members if name.endswith(".json") and product in name]
    described = [(item, terms) for item in items[:8] if (terms := _stac(package.read(item), product))]
    return described[0] if len(described) == 1 else (None, {})


def _mtl_groups(content: bytes, form: str) -> dict[str, dict[str, str]]:
    if form == "json":
        return next(iter(orjson.loads(content).values()))
    if form == "xml":
        return {group.tag: {item.tag: item.text or "" for item in group} for group in ElementTree.fromstring(content)}
    groups: dict[str, dict[str, str]] = {}
    current: dict[str, str] = {}
    for key, value in re.findall(r'(\w+) = "?([^"\r\n]*)', content.decode("latin-1")):
        if key == "GROUP":
            current = groups[value] = {}
        else:
            current[key] = value
    return groups


def _landsat(groups: dict[str, dict[str, str]]) -> Conversions:
    # A Level-2 file repeats the keys with their Level-1 values.
    if groups.get("PRODUCT_CONTENTS", {}).get("PROCESSING_LEVEL", "").startswith("L2"):
        surface = _rescaling(groups["LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"], "REFLECTANCE", SURFACE)
        return surface | _rescaling(groups.get("LEVEL2_SURFACE_TEMPERATURE_PARAMETERS", {}), "TEMPERATURE", "kelvin")
    terms = groups.get("LEVEL1_RADIOMETRIC_RESCALING") or groups["RADIOMETRIC_RESCALING"]
    sun = math.sin(math.radians(float(groups["IMAGE_ATTRIBUTES"]["SUN_ELEVATION"])))
    stored = dict.fromkeys(_rescaling(terms, "RADIANCE", ""), Conversion(1.0, 0.0, "digital numbers"))
    return stored | _rescaling(terms, "REFLECTANCE", TOP_OF_ATMOSPHERE, sun)


def _rescaling(terms: dict[str, str], quantity: str, units: str, divisor: float = 1.0) -> Conversions:
    bands = [key.partition("_MULT_BAND_")[2] for key in terms if key.startswith(f"{quantity}_MULT_BAND_")]
    return {
        band_key(band if band.startswith("ST_") else f"B{band}"): Conversion(
            float(terms[f"{quantity}_MULT_BAND_{band}"]) / divisor,
            float(terms[f"{quantity}_ADD_BAND_{band}"]) / divisor,
            units,
        )
        for band in bands
    }


def _sentinel_2(root: ElementTree.Element) -> Conversions:
    surface = root.findtext(".//BOA_QUANTIFICATION_VALUE") or root.findtext(".//L2A_BOA_QUANTIFICATION_VALUE")
    divisor = float(surface or root.findtext(".//QUANTIFICATION_VALUE") or "")
    listed = root.iter("BOA_ADD_OFFSET" if surface else "RADIO_ADD_OFFSET")
    offsets = {int(entry.attrib["band_id"]): float(entry.text or "") for entry in listed}
    return {
        band_key(channel.name): Conversion(
            1 / divisor, offsets.get(index, 0) / divisor, SURFACE if surface else TOP_OF_ATMOSPHERE
        )
        for index, channel in enumerate(SENTINEL_2.channels)
    }


def _stac(content: bytes, product: str) -> Conversions:
    """Nothing if the file is no STAC item, since any JSON may lie beside imagery."""
    try:
        item = orjson.loads(content)
        properties, assets = item["properties"], item["assets"].values()
        # Earth Search declares the offset also for files from which it has already been removed.
        removed = properties.get("earthsearch:boa_offset_applied", False)
        units = {"S2MSI2A": SURFACE, "S2MSI1C": TOP_OF_ATMOSPHERE}.get(properties.get("s2:product_type"))
        conversions: Conversions = {}
        for asset in sorted(assets, key=lambda asset: not asset["href"].lower().endswith(".tif")):
            owner, name, is_band = split_name(stem(asset["href"]))
            terms = asset.get("raster:bands", [{}])[0]
            if name and is_band and owner == product and "scale" in terms:
                conversions.setdefault(
                    band_key(name), Conversion(terms["scale"], 0 if removed else terms.get("offset", 0), units)
                )
        return conversions
    except ValueError, KeyError, TypeError, AttributeError, IndexError:
        return {}

"""Cloud Optimized GeoTIFFs, against GDAL's resampling, its reader and its validator."""

import numpy as np
import pytest
import rasterio
from rasterio.enums import Resampling
from rasterio.windows import Window

from rsclassify.geo import cog
from rsclassify.geo.geotiffs import Content
from rsclassify.geo.grid import Grid
from rsclassify.geo.writer import Destination, writing
from rsclassify.legend import LandClass
from rsclassify.options import Saving
from tests.builders import CRS, TRANSFORM, read_raster
from tests.gis.installations import QGIS, Qgis

LABELS = Content(("class",), "uint8", 0, classes=tuple(LandClass(code, "a", "#123456") for code in (7, 50, 200)))
SHARES = Content(("a", "b", "c"), "uint16", 65535, 1e-4)
FLOATS = Content(("a", "b"), "float32", np.nan)


def write(path, content, shape, tile=(512, 512), optimised=True):
    random = np.random.default_rng(0)
    size = len(content.bands), *shape
    values = random.choice([7, 50, 200], size) if content.classes else random.uniform(0, 1e4, size)
    values = np.where(random.random(size) < 0.3, content.nodata, values).astype(content.dtype)
    grid = Grid(crs=rasterio.CRS.from_user_input(CRS), transform=TRANSFORM, height=shape[0], width=shape[1])
    with writing(Destination(path, Saving(cog=optimised)), grid, {"": content}, tile, 2) as writer:
        writer.write(writer.pack(Window(0, 0, shape[1], shape[0]), {"": values}))
        writer.tag({"note": "forêt & <co>"})
    return values


def overview(path, level):
    with rasterio.open(path, overview_level=level) as dataset:
        return dataset.read()


@pytest.mark.parametrize("content", [LABELS, SHARES, FLOATS])
@pytest.mark.parametrize(
    ("shape", "tile"), [((1, 1), (16, 16)), ((1, 2051), (16, 512)), ((1029, 515), (512, 512)), ((50, 1030), (48, 128))]
)
def test_it_holds_all_that_the_plain_file_does(content, shape, tile, tmp_path, caplog):
    values = write(tmp_path / "cog.tif", content, shape, tile)
    write(tmp_path / "plain.tif", content, shape, tile, optimised=False)
    with rasterio.open(tmp_path / "cog.tif") as one, rasterio.open(tmp_path / "plain.tif") as other:
        assert one.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and one.block_shapes[0] == (512, 512)
        assert np.array_equal(one.read(), values, equal_nan=True) and one.tags() == other.tags()
        for fact in ("crs", "transform", "nodatavals", "scales", "descriptions", "colorinterp"):
            assert repr(getattr(one, fact)) == repr(getattr(other, fact))
        assert not content.classes or one.colormap(1) == other.colormap(1)
        levels = [values, *(overview(one.name, level) for level in range(len(one.overviews(1))))]
    assert max(levels[-1].shape) <= 512 and all(max(level.shape) > 512 for level in levels[:-1])
    assert not caplog.records and len(list(tmp_path.glob("*.tif"))) == 2


@pytest.mark.parametrize("content", [SHARES, FLOATS])
def test_an_overview_is_gdals_average(content, tmp_path):
    write(tmp_path / "cog.tif", content, (1030, 1040))
    write(tmp_path / "plain.tif", content, (1030, 1040), optimised=False)
    with rasterio.open(tmp_path / "plain.tif", "r+") as dataset:
        dataset.build_overviews([2], Resampling.average)
    assert np.allclose(overview(tmp_path / "cog.tif", 0), overview(tmp_path / "plain.tif", 0), 1e-6, equal_nan=True)


def test_an_overview_of_labels_holds_the_commonest_of_each_four(tmp_path):
    values = np.pad(write(tmp_path / "cog.tif", LABELS, (1031, 1027))[0], (0, 1), "edge")
    fours = values.reshape(516, 2, 514, 2).transpose(1, 3, 0, 2).reshape(4, 516, 514)
    votes = (fours[:, None] == fours).sum(axis=1) * (fours != 0)
    assert np.array_equal(overview(tmp_path / "cog.tif", 0), np.take_along_axis(fours, votes.argmax(axis=0)[None], 0))


@pytest.mark.parametrize("prefix", QGIS)
def test_the_gdal_of_qgis_finds_it_valid_and_reads_it_from_a_server(prefix, server, tmp_path, monkeypatch):
    expected = {"labels.tif": write(tmp_path / "labels.tif", LABELS, (1100, 1300))}
    expected["shares.tif"] = write(tmp_path / "shares.tif", SHARES, (1100, 600))
    monkeypatch.setattr(cog, "_LARGEST_CLASSIC", 0)
    expected["big.tif"] = write(tmp_path / "big.tif", FLOATS, (600, 1100))
    assert (tmp_path / "big.tif").read_bytes().startswith(b"II+")
    found = Qgis(prefix, tmp_path).script("cogs", address=server[0], names=list(expected), folder=tmp_path)
    assert found == {name: [] for name in expected}
    for name, values in expected.items():
        assert np.array_equal(read_raster(tmp_path / f"copy_{name}").squeeze(), values.squeeze(), equal_nan=True)

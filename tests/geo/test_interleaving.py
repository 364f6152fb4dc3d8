"""The shortcut for pixel-interleaved GeoTIFFs reads what GDAL reads, and leaves every other file to it."""

import numpy as np
import pytest
import rasterio
import tifffile
from rasterio.windows import Window

import rsclassify as rs
from rsclassify.geo.decoding import Decoder
from rsclassify.geo.interleaving import Interleaved
from rsclassify.geo.layers import describe
from tests.builders import stripes, write_raster

TILES = {"tiled": True, "blockxsize": 32, "blockysize": 16}


def noise(shape, dtype, seed=0):
    """Every bit pattern, so that differences wrap round."""
    size = np.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(seed).bytes(size), dtype).reshape(shape)


def write(path, values, window=None, **layout):
    bands, rows, columns = values.shape
    with rasterio.open(path, "w", "GTiff", columns, rows, bands, dtype=values.dtype, **layout) as dataset:
        dataset.write(values if window is None else values[:, *window.toslices()], window=window)
    return str(path)


def assert_reads_as_gdal(path):
    layers = describe(path)
    with rasterio.open(path) as dataset:
        assert Decoder(layers).stored(layers[0].raster.grid.window).tobytes() == dataset.read().tobytes()


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "float32", "float64"])
def test_any_window_of_whole_blocks_is_read_exactly(dtype, tmp_path):
    random = np.random.default_rng(1)
    for trial in range(40):
        shape = random.choice([2, 3, 7, 8, 9, 17, 40]), random.integers(1, 70), random.choice([1, 5, 8, 33, 64, 300])
        layout = TILES if trial % 2 else {"blockysize": int(random.choice([1, 3, 16]))}
        packing = [{}, {"compress": "deflate"}, {"compress": "deflate", "predictor": 2}][trial % 3]
        values = noise(shape, dtype, trial)
        layer = describe(write(tmp_path / "image.tif", values, bigtiff=trial % 5 == 0, **layout, **packing))[0]
        rows, columns = (
            slice(*np.minimum(np.sort(random.choice(-(-size // block) + 1, 2, replace=False)) * block, size).tolist())
            for size, block in zip(shape[1:], layer.raster.block, strict=True)
        )
        bands = random.permutation(shape[0])[: random.integers(1, shape[0] + 1)]
        found = Interleaved.of(layer).read((bands + 1).tolist(), Window.from_slices(rows, columns))
        assert found.dtype == dtype and found.tobytes() == values[bands, rows, columns].tobytes()


@pytest.mark.parametrize(
    ("dtype", "bands", "layout"),
    [
        ("uint16", 3, {"interleave": "band"}),
        ("uint16", 3, {"endianness": "big"}),
        ("uint16", 3, {"nbits": 12}),
        ("float32", 3, {"compress": "deflate", "predictor": 3}),
        ("uint16", 3, {"compress": "lzw"}),
        ("uint8", 3, {"compress": "jpeg", "photometric": "ycbcr"}),
        ("uint8", 4, {"photometric": "cmyk"}),
    ],
)
def test_other_layouts_are_left_to_gdal(dtype, bands, layout, tmp_path):
    path = write(tmp_path / "image.tif", noise((bands, 40, 40), "uint8").astype(dtype), **TILES, **layout)
    assert Interleaved.of(describe(path)[0]) is None
    assert_reads_as_gdal(path)


def test_half_precision_is_read_and_mapped(tmp_path):
    array, truth = stripes()
    image = write_raster(tmp_path / "image.tif", (array / 1e4).astype("float32"), nbits=16)
    assert_reads_as_gdal(str(image))
    cover = rs.map_scene(image, write_raster(tmp_path / "labels.tif", truth), tmp_path / "map.tif")
    assert np.array_equal(cover.read(), truth)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("layout", [{"rowsperstrip": 2500}, {"rowsperstrip": 7}, {"tile": (16, 48)}])
def test_files_of_another_writer(layout, compression, tmp_path):
    """GDAL cuts one tall strip into blocks of its own."""
    options = {"photometric": "minisblack", "planarconfig": "contig", "compression": compression}
    tifffile.imwrite(tmp_path / "image.tif", noise((2500, 20, 5), "uint8"), **options, **layout)
    assert_reads_as_gdal(str(tmp_path / "image.tif"))


@pytest.mark.parametrize("packing", [{}, {"compress": "deflate"}])
def test_absent_tiles_are_nodata(packing, tmp_path):
    values = noise((3, 64, 64), "uint16")
    assert_reads_as_gdal(
        write(tmp_path / "image.tif", values, Window(0, 16, 32, 16), sparse_ok=True, nodata=7, **TILES, **packing)
    )


@pytest.mark.parametrize("packing", [{}, {"compress": "deflate"}])
@pytest.mark.parametrize("layout", [TILES, {"blockysize": 5}])
def test_a_file_that_is_cut_short_is_refused(layout, packing, tmp_path):
    path = tmp_path / "image.tif"
    layers = describe(write(path, noise((3, 64, 64), "uint16"), **layout, **packing))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(rs.RsclassifyError, match="cut short"):
        Decoder(layers).decode(layers[0].raster.grid.window)


def test_a_file_that_is_replaced_is_not_read_at_the_old_places(tmp_path):
    values = noise((20, 30, 3), "uint8")
    for name, description in (("image.tif", "short"), ("new.tif", "long" * 50)):
        tifffile.imwrite(tmp_path / name, values, description=description, rowsperstrip=5)
    decoder, window = Decoder(describe(str(tmp_path / "image.tif"))), Window(0, 0, 30, 20)
    before = decoder.stored(window)
    (tmp_path / "new.tif").replace(tmp_path / "image.tif")
    assert np.array_equal(decoder.stored(window), before)


@pytest.mark.parametrize(("interleave", "parses"), [("pixel", 1), ("band", 0)])
def test_the_tile_index_is_parsed_only_where_the_shortcut_may_serve(interleave, parses, tmp_path, monkeypatch):
    """A mosaic opens its band-interleaved maps anew for each window, and their index grows with the scene."""
    parsed, parse = [], Interleaved.of
    monkeypatch.setattr(Interleaved, "of", lambda layer: parsed.append(layer) or parse(layer))
    assert_reads_as_gdal(write(tmp_path / "image.tif", noise((3, 40, 70), "uint16"), interleave=interleave, **TILES))
    assert len(parsed) == parses

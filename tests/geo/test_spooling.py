"""What several passes or windows read is decoded once, and the map is the same where it cannot be kept."""

import tempfile
from collections import Counter

import numpy as np
import pytest

import rsclassify as rs
from rsclassify.engine.classification import Job
from rsclassify.geo import spooling
from rsclassify.geo.decoding import Decoder
from rsclassify.geo.writer import Destination
from rsclassify.options import Deciding, Writing
from rsclassify.pool import Resources
from tests.builders import read_raster, stripes, write_raster

SIDE = 700


def tiles(side):
    return {"tiled": True, "blockxsize": side, "blockysize": side}


def prepare(folder, layout):
    """A scene that is labelled in all but its east, and the posteriors that training apart from it gives."""
    array, truth = stripes(3, SIDE, SIDE, noise=600)
    array[1, 100:300, 200:400] = 0
    image = write_raster(folder / "image.tif", array, nodata=0, compress="deflate", **layout)
    labelled = np.random.default_rng(0).random(truth.shape) < 0.02 * (np.arange(SIDE) < 500)
    labels = write_raster(folder / "labels.tif", truth * labelled)
    apart = rs.classify(image, rs.train(image, labels), folder / "apart.tif")
    return rs.open_scene(image), labels, read_raster(apart.companion("posterior"))


@pytest.fixture
def decodings(monkeypatch):
    """How often each pixel of the image has been decoded."""
    counts, read = Counter(), Decoder._read

    def counted(decoder, window):
        if decoder.raster.path.endswith("image.tif"):
            counts.update({window: window.width * window.height})
        return read(decoder, window)

    monkeypatch.setattr(Decoder, "_read", counted)
    return counts


@pytest.mark.parametrize("layout", [tiles(256), tiles(512), tiles(1024), {"blockysize": 1}, {"interleave": "band"}])
def test_each_pixel_is_decoded_once(layout, decodings, tmp_path):
    scene, labels, expected = prepare(tmp_path, layout)
    decodings.clear()
    cover = rs.map_scene(scene, labels, tmp_path / "map.tif", workers=2)
    assert np.array_equal(read_raster(cover.companion("posterior")), expected)
    assert decodings.total() == SIDE**2


@pytest.mark.parametrize("lack", ["room", "folder"])
def test_what_cannot_be_kept_is_decoded_again(lack, decodings, tmp_path, monkeypatch):
    scene, labels, expected = prepare(tmp_path, tiles(256))
    decodings.clear()
    if lack == "room":
        monkeypatch.setattr(spooling, "_MOST_BYTES", 1 << 20)
    else:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    cover = rs.map_scene(scene, labels, tmp_path / "map.tif")
    assert np.array_equal(read_raster(cover.companion("posterior")), expected)
    assert decodings.total() > SIDE**2


def test_classify_decodes_once_what_it_has_checked(decodings, tmp_path):
    scene, labels, expected = prepare(tmp_path, tiles(256))
    model = rs.train(scene, labels)
    decodings.clear()
    cover = rs.classify(scene, model, tmp_path / "map.tif", workers=1)
    assert np.array_equal(read_raster(cover.companion("posterior")), expected)
    assert decodings.total() == SIDE**2


def test_shared_blocks_that_memory_cannot_hold_are_not_decoded_for_each_window(decodings, tmp_path, monkeypatch):
    scene, labels, _ = prepare(tmp_path, tiles(256))
    job = Job.of(scene, rs.train(scene, labels), Deciding(majority=True), Writing())
    decoded = []
    for tolerated in (np.inf, spooling._TOLERATED_REPEATS):
        monkeypatch.setattr(spooling, "_TOLERATED_REPEATS", tolerated)
        decodings.clear()
        job.run(Destination(tmp_path / f"{tolerated}.tif", Writing()), Resources(1, 1 << 20))
        decoded.append(decodings.total() / SIDE**2)
    assert decoded[0] > 4 and decoded[1] < 1.5
    assert np.array_equal(*(read_raster(tmp_path / f"{name}.tif") for name in (np.inf, tolerated)))

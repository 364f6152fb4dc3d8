"""Textbook maximum likelihood against SciPy and Spectral Python, on real imagery read independently."""

import geopandas
import numpy as np
import pytest
import rasterio
import spectral
from rasterio.features import rasterize

import rsclassify as rs
from tests.builders import INDIAN_PINES, SENTINEL2, read_raster, real_data, reference_posteriors


def sentinel2():
    return [SENTINEL2 / "scene.tif"], SENTINEL2 / "training.geojson", "class", []


def indian_pines():
    counts = np.bincount(read_raster(INDIAN_PINES / "truth.tif").ravel())
    return [INDIAN_PINES / "image.tif"], INDIAN_PINES / "truth.tif", None, np.flatnonzero(counts < 210).tolist()


def north_carolina():
    folder = real_data("nc_landsat7")
    return sorted(folder.glob("lsat*.tif")), folder / "landsat96_polygons.shp", "id", [2]


def para():
    folder = real_data("landsat5_para")
    return sorted(folder.glob("*.TIF")), folder / "training_polygons.gpkg", "id", []


def degrees():
    folder = real_data("sentinel2_degrees")
    return [folder / "sen2.tif"], folder / "training_polygons.gpkg", "class", []


def read_whole(images, training, field):
    bands = []
    for image in images:
        with rasterio.open(image) as dataset:
            bands.append(dataset.read(masked=True).astype(float).filled(np.nan))
            crs, transform = dataset.crs, dataset.transform
    cube = np.concatenate(bands)
    if field is None:
        return cube, read_raster(training)
    frame = geopandas.read_file(training).to_crs(crs)
    codes = frame[field] if field == "id" else np.unique(frame[field], return_inverse=True)[1] + 1
    return cube, rasterize(zip(frame.geometry, codes, strict=True), cube.shape[1:], transform=transform)


@pytest.mark.parametrize("case", [sentinel2, indian_pines, north_carolina, para, degrees])
def test_labels_and_posteriors_equal_the_oracles(case, tmp_path):
    images, training, field, excluded = case()
    options = {"field": field, "exclude_class": excluded, "regularize": "none", "posterior_dtype": "float32"}
    cover = rs.map_scene(images, training, tmp_path / "map.tif", **options)

    cube, labels = read_whole(images, training, field)
    valid = np.isfinite(cube).all(axis=0)
    taught = valid & (labels > 0) & ~np.isin(labels, excluded)
    values, codes, pixels = cube[:, taught].T, labels[taught], cube[:, valid].T
    expected = reference_posteriors(values, codes, pixels)
    assert np.array_equal(cover.read()[valid], np.unique(codes)[expected.argmax(axis=1)])
    assert (cover.read()[~valid] == cover.nodata).all()
    assert abs(read_raster(cover.companion("posterior"))[:, valid].T - expected).max() < 1e-3
    alone = rs.map_scene(images, training, tmp_path / "labels.tif", posteriors=False, workers=1, **options)
    assert np.array_equal(alone.read(), cover.read())

    spectral.settings.show_progress = False
    peer = spectral.GaussianClassifier(spectral.create_training_classes(values[None], codes[None], True))
    assert np.array_equal(cover.read()[valid], peer.classify_image(pixels[None])[0])


def test_the_sample_makes_a_good_map(tmp_path):
    cover = rs.map_scene(SENTINEL2 / "scene.tif", SENTINEL2 / "training.geojson", tmp_path / "map.tif")
    _, reference = read_whole([SENTINEL2 / "scene.tif"], SENTINEL2 / "reference.geojson", "class")
    assert (cover.read() == reference)[reference > 0].mean() > 0.95

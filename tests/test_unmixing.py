from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
from scipy.optimize import minimize, nnls

import rsclassify as rs
from rsclassify.models.endmembers import Endmembers
from rsclassify.models.pixels import Pixels
from tests.builders import NAMES, read_raster, refusal, run, training_frame, write_raster


def solve(spectra, pixels):
    return Endmembers(rs.Legend.of(range(len(spectra))), spectra).unmix(Pixels.of(pixels.T))[:, : len(pixels)].T


@pytest.mark.parametrize(("classes", "bands"), [(2, 1), (4, 3), (5, 10), (11, 10), (30, 200)])
def test_fractions_agree_with_scipy(classes, bands):
    random = np.random.default_rng(classes)
    spectra = random.random((classes, bands)).cumsum(axis=1) / bands
    mixed = random.dirichlet(np.full(classes, 0.3), 300) @ spectra
    pixels = np.vstack([spectra, mixed[:50], mixed + random.normal(0, 0.03, mixed.shape), 5 * mixed[:20]])
    # A heavily weighted row of ones makes non-negative least squares sum to one.
    expected = np.array([nnls(np.vstack([spectra.T, np.full(classes, 1e6)]), [*x, 1e6])[0] for x in pixels])
    found = solve(spectra * 1e4 + 1000, pixels * 1e4 + 1000)
    assert np.allclose(found[:, :-1], expected, atol=1e-6)
    assert found.min() >= 0 and np.allclose(found[:, :-1].sum(axis=1), 1, rtol=0, atol=1e-9)
    assert np.allclose(found[:, -1] / 1e4, np.sqrt(((pixels - expected @ spectra) ** 2).mean(axis=1)), atol=1e-6)


def test_a_wild_pixel_is_all_of_the_endmember_on_its_side():
    random = np.random.default_rng(0)
    spectra, pixels = random.random((5, 6)), random.normal(size=(40, 6)) * np.geomspace(1e6, 1e29, 40)[:, None]
    assert np.allclose(solve(spectra, pixels)[:, :-1], np.eye(5)[(pixels @ spectra.T).argmax(axis=1)], atol=1e-12)


def test_fractions_agree_with_a_general_constrained_solver():
    random = np.random.default_rng(0)
    spectra, pixels = random.random((4, 6)), random.random((10, 6))
    rules = {"bounds": [(0, 1)] * 4, "constraints": {"type": "eq", "fun": lambda a: a.sum() - 1}, "tol": 1e-14}
    expected = [minimize(lambda a, x=x: ((a @ spectra - x) ** 2).sum(), np.full(4, 0.25), **rules).x for x in pixels]
    assert np.allclose(solve(spectra, pixels)[:, :-1], expected, atol=1e-5)


@pytest.fixture
def mixed(tmp_path):
    """Three pure stripes with training polygons, above as many rows of mixtures and a cloud."""
    random = np.random.default_rng(0)
    spectra = random.uniform(500, 4000, (3, 6))
    truth = np.concatenate([np.tile(np.eye(3).repeat(20, axis=0), (48, 1, 1)), random.dirichlet([1] * 3, (48, 60))])
    image = (truth @ spectra + random.normal(0, 10, (96, 60, 6))).transpose(2, 0, 1).astype("uint16")
    image[:, 90:], image[1, 50, :7] = 9000, 0
    training_frame().to_file(tmp_path / "training.gpkg")
    rows = [f"{name},{','.join(map(str, spectrum))}" for name, spectrum in zip(NAMES, spectra, strict=True)]
    (tmp_path / "spectra.csv").write_text("\n".join(["class,450,550,650,850,1600,2200", *rows]))
    tags = [{"wavelength": centre} for centre in (450, 550, 650, 850, 1600, 2200)]
    path = write_raster(
        tmp_path / "image.tif", image, band_tags=tags, nodata=0, tiled=True, blockxsize=16, blockysize=16
    )
    rs.train(path, tmp_path / "training.gpkg", tmp_path / "model.json")
    sources = {"training": "training.gpkg", "model": "model.json", "library": "spectra.csv"}
    files = {key: tmp_path / name for key, name in sources.items()}
    return SimpleNamespace(image=path, truth=truth.transpose(2, 0, 1), out=tmp_path / "fractions.tif", **files)


@pytest.mark.parametrize("source", ["training", "model", "library"])
def test_known_mixtures_are_recovered_in_any_windows(source, mixed):
    said = run("unmix", mixed.image, f"--{source}", getattr(mixed, source), "-o", mixed.out, "--workers", 1)
    with rasterio.open(mixed.out) as dataset:
        found = dataset.read()
        assert dataset.descriptions == (*NAMES, "residual") and np.isnan(dataset.nodata)
    assert np.isnan(found).sum() == np.isnan(found[:, 50, :7]).sum() == 4 * 7 and said["pixels"] == 96 * 60 - 7
    assert np.nanmax(abs(found[:3] - mixed.truth)[:, :90]) < 0.03
    assert np.nanmax(found[3, :90]) < 30 < 3000 < found[3, 90:].min()
    assert np.allclose([entry["mean_fraction"] for entry in said["classes"]], np.nanmean(found[:3], axis=(1, 2)))

    again = rs.unmix(mixed.image, mixed.out, **{source: getattr(mixed, source)}, workers=3, memory=0.2, overwrite=True)
    assert np.array_equal(again.read(), found, equal_nan=True) and "Mean fraction" in str(again)


def test_subclasses_add_up_under_their_parent(mixed, tmp_path):
    (tmp_path / "legend.csv").write_text("code,name,parent\n1,crop,land\n2,forest,land\n3,water,\n")
    run("unmix", mixed.image, "-t", mixed.training, "--legend", tmp_path / "legend.csv", "-o", mixed.out)
    land, _, _ = read_raster(mixed.out)
    assert np.nanmax(abs(land - mixed.truth[:2].sum(axis=0))[:90]) < 0.03


def test_a_class_of_the_model_that_the_scene_lacks_is_left_out_with_a_warning(mixed, tmp_path):
    part = write_raster(tmp_path / "part.tif", read_raster(mixed.image)[:, :48, :40])
    said = run("unmix", part, "-m", mixed.model, "-o", mixed.out)
    assert list(said["endmembers"]) == NAMES[:2] and any("no typical pixel of 'water'" in w for w in said["warnings"])
    said = run("unmix", mixed.image, "-m", mixed.model, "--exclude-class", "crop", "-o", mixed.out, "--overwrite")
    assert list(said["endmembers"]) == NAMES[1:]


def test_what_cannot_be_unmixed_is_refused(mixed):
    def refused(*arguments):
        return refusal("unmix", mixed.image, "-o", mixed.out, *arguments)

    assert "at most 2 endmembers apart, and there are 3" in refused("-t", mixed.training, "--bands", 1)
    assert "exactly one" in refused() and "exactly one" in refused("-t", mixed.training, "-m", mixed.model)
    assert "no bearing" in refused("-m", mixed.model, "--method", "knn")
    for scale in (1e-4, 100):
        assert "different units" in refused("--library", mixed.library, "--scale", scale)
    mixed.library.write_text("nm,a,b,c,d\n450,1000,3000,2000,1\n550,3000,1000,2000,1\n650,0,0,0,900\n")
    assert "'a', 'b', 'c', one is a copy or mixture" in refused("--library", mixed.library)
    assert not mixed.out.exists()
    mixed.out.write_text("precious")
    assert "--overwrite" in refused("-t", mixed.training) and mixed.out.read_text() == "precious"

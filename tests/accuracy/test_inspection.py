import sys

import geopandas
import numpy as np
import pytest
import spectral
from scipy.spatial.distance import cdist
from sklearn.metrics import mutual_info_score

import rsclassify as rs
from rsclassify.accuracy import cross_validation
from rsclassify.accuracy.cross_validation import GUARD, guarded_folds
from rsclassify.accuracy.separability import Separability, mutual_information
from rsclassify.options import METHODS
from rsclassify.sampling.gathering import SCENE_ROWS
from tests.builders import CRS, SENTINEL2, cells, refusal, run, training_frame, write_raster


def test_a_polygon_mislabelled_on_purpose_is_flagged_first(tmp_path):
    frame = geopandas.read_file(SENTINEL2 / "training.geojson")
    victim = frame.index[frame["class"] == "forest"][0]
    frame.loc[victim, "class"] = "cropland"
    frame.to_file(tmp_path / "training.geojson")

    found = run(
        "inspect", SENTINEL2 / "scene.tif", "-t", tmp_path / "training.geojson", "--suspects", tmp_path / "s.gpkg"
    )

    assert [found["suspects"][0][key] for key in ("id", "class", "looks_like")] == [victim, "cropland", "forest"]
    layer = geopandas.read_file(tmp_path / "s.gpkg").to_crs(frame.crs)
    assert layer.id.tolist() == [suspect["id"] for suspect in found["suspects"]]
    assert layer.geometry[0].hausdorff_distance(frame.geometry[victim]) < 1e-8


def test_a_mislabelled_region_of_a_raster_is_outlined(small, tmp_path):
    labels = small.truth * (np.arange(48) % 8 < 4)[:, None] * (abs(np.arange(60) % 20 - 10) < 6)
    labels[8:12, 5:16] = 2
    found = rs.inspect(small.image, write_raster(tmp_path / "labels.tif", labels.astype("uint8")))
    layer = geopandas.read_file(found.save_suspects(tmp_path / "suspects.gpkg"))
    assert layer.geometry[0].equals(cells(5, 8, 16, 12)) and layer.looks_like[0] == "1"


def test_polygons_that_differ_only_by_chance_validate_at_chance():
    """Random pixels held out would score 100%, and bands selected on all the data far above a half."""
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 10)
    values = random.normal(size=(60, 150))[groups] + random.normal(0, 0.05, (600, 150))
    found = rs.inspect(rs.Samples.from_arrays(values, groups % 2, groups), select=6)
    assert found.validation.matrix.overall < 0.65


def test_no_fold_trains_beside_what_it_tests(small):
    frame = geopandas.GeoDataFrame(
        {"class": list("abbb")},
        geometry=[cells(0, 0, 18, 48), *(cells(22, t, 38, t + 16) for t in (0, 16, 32))],
        crs=CRS,
    )
    samples = rs.sample(rs.open_scene(small.image), frame)
    folds, places = guarded_folds(samples, 5, 0), np.column_stack([samples.rows, samples.columns])
    assert sorted(np.concatenate([fold.testing for fold in folds])) == list(range(len(samples)))
    assert min(cdist(places[f.training], places[f.testing], "chebyshev").min() for f in folds) == GUARD + 1


def test_the_same_ground_on_another_date_is_held_out_too(small, tmp_path):
    labels = small.truth * (np.arange(len(small.truth)) % 8 < 4)[:, None].astype("uint8")
    samples = rs.sample([rs.open_scene(small.image)] * 2, write_raster(tmp_path / "labels.tif", labels))
    folds, places = guarded_folds(samples, 5, 0), np.column_stack([samples.rows % SCENE_ROWS, samples.columns])
    assert sorted(np.concatenate([fold.testing for fold in folds])) == list(range(len(samples)))
    for fold in folds:
        alike = np.equal.outer(samples.labels[fold.training], samples.labels[fold.testing])
        assert cdist(places[fold.training], places[fold.testing], "chebyshev")[alike].min() > GUARD
        assert len(fold.training) + len(fold.testing) == len(samples)


def test_separability_equals_spectral_pythons_in_any_units():
    random = np.random.default_rng(0)
    labels = np.repeat([1, 2, 3], 200)
    values = random.normal(size=(600, 4)) * random.uniform(0.5, 2, (4, 4))[labels] + random.normal(size=(4, 4))[labels]
    classes = list(spectral.create_training_classes(values[:, None], labels[:, None], calc_stats=True))
    expected = [[2 * (1 - np.exp(-spectral.bdist(a, b))) for a in classes] for b in classes]
    for units in (1, [1e-6, 1, 1e5, 3]):
        assert np.allclose(Separability.of(rs.Samples.from_arrays(values * units, labels)).distances, expected)


def test_repeated_and_constant_bands_do_not_make_classes_separable():
    values = np.random.default_rng(0).normal(size=(2000, 2))
    samples = rs.Samples.from_arrays(
        np.column_stack([values, values[:, 0], np.ones(2000)]), np.repeat([1, 2], [1900, 100])
    )
    assert Separability.of(samples).distances[0, 1] < 0.1


def test_mutual_information():
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(4), 1000)
    discrete = labels // 2 + random.integers(3, size=4000)
    values = np.column_stack([labels + random.random(4000), discrete, random.normal(size=4000)])
    bits = mutual_information(rs.Samples.from_arrays(values, labels))
    assert bits[1] == pytest.approx(mutual_info_score(labels, discrete) / np.log(2))
    assert bits[0] > 1.8 and bits[2] < 0.03


def test_lost_pixels_are_told_by_polygon(small, tmp_path):
    small.array[:, 4:6, 4:14] = 0
    frame = training_frame()
    frame.loc[5, "geometry"] = cells(100, 100, 110, 110)
    found = rs.inspect(write_raster(tmp_path / "holed.tif", small.array), frame)
    polygons = found.to_dict()["polygons"]
    assert (polygons[0]["pixels"], polygons[0]["lost"], polygons[5]["lost"]) == (
        80,
        {"under nodata": 20},
        {"outside the image": 0},
    )
    assert "20 under nodata" in repr(found)


def test_compare_ranks_what_can_run_and_names_the_rest(small, monkeypatch):
    monkeypatch.setattr(cross_validation, "METHODS", {name: METHODS[name] for name in ("svm", "sam", "linear", "ml")})
    for name in ["sklearn", *(name for name in sys.modules if name.startswith("sklearn."))]:
        monkeypatch.setitem(sys.modules, name, None)
    found = run("inspect", small.image, "-t", small.training, "--compare", "--priors", "sample", "--select", 3)
    assert {entry["method"]: entry["overall_accuracy"] for entry in found["methods"]} == {
        "sam": 1,
        "linear": 1,
        "ml": 1,
    }
    assert "scikit-learn" in found["skipped_methods"]["svm"]


def test_samples_that_cannot_be_validated_are_still_described(small):
    frame = training_frame().iloc[::2].assign(geometry=lambda f: f.centroid)
    with pytest.warns(rs.RsclassifyWarning, match="no cross-validation"):
        found = rs.inspect(small.image, frame)
    assert found.to_dict()["cross_validation"] is None and len(found.to_dict()["signatures"]) == 12
    assert "no name for a report" in refusal("inspect", small.image, "-t", small.training, "-o", small.map)


@pytest.mark.parametrize("name", ["t.csv", "t_suspects.csv"])
def test_the_suspects_cannot_share_a_file_with_a_table(tmp_path, name):
    inputs = SENTINEL2 / "scene.tif", "-t", SENTINEL2 / "training.geojson"
    assert "different names" in refusal("inspect", *inputs, "--csv", tmp_path / "t.csv", "--suspects", tmp_path / name)

import shlex

import geopandas
import numpy as np
import pandas
import pytest
from scipy.stats import chisquare

import rsclassify as rs
from rsclassify.hashing import draw_at
from tests.accuracy.builders import noisy_pair, values_at, write_map
from tests.builders import refusal, run


@pytest.fixture
def cover(tmp_path):
    array = noisy_pair(shape=(300, 400), shares=(0.9, 0.09, 0.01), wrong=0)[0]
    array[:20], array[50, :3] = 255, 0
    return write_map(tmp_path / "map.tif", array, {0: "rare", 1: "a", 2: "b", 3: "c"}, nodata=255)


def points(cover, **options):
    return [stratum["points"] for stratum in rs.design(cover, **options).to_dict()["strata"]]


def test_points_lie_in_their_strata_and_depend_on_the_seed_alone(cover):
    frame = rs.design(cover, count=500).to_frame()
    assert len(frame) == len(set(frame.geometry)) == 500
    assert (values_at(cover, frame) == frame.stratum).all()
    assert frame.equals(rs.design(cover, count=500, workers=1, memory=1).to_frame())
    assert len(set(frame.geometry) & set(rs.design(cover, count=500, seed=1).to_frame().geometry)) < 20


def test_points_are_spread_evenly_and_owe_nothing_to_the_draws_of_randomize(cover):
    sample = rs.design(cover, count=4000)
    assert chisquare(np.bincount((sample.rows - 20) // 70 * 4 + sample.columns // 100)).pvalue > 0.01
    assert draw_at(sample.rows, sample.columns).mean() == pytest.approx(0.5, abs=0.02)


def test_allocation(cover):
    assert points(cover, count=500) == [3, 397, 50, 50]
    assert points(cover, count=303, allocation="equal") == [3, 100, 100, 100]
    assert points(cover, count=1003, min_per_class=2)[1:] == pytest.approx([900, 90, 10], abs=2)
    assert points(cover, count=1003, allocation="optimal", expected_accuracy={"a": 0.99, "b": 0.5})[2] > 300
    assert "or more" in refusal("design", cover, "--count", 100, "--min-per-class", 50)
    assert "Drop one" in refusal("design", cover, "--count", 100, "--target-se", 0.01)
    assert "limit" in refusal("design", cover, "--target-se", 1e-5)


def test_a_target_error_gives_the_sample_size_of_olofsson_2014(tmp_path):
    """Its equation 13, for the weights and guesses of its example, gives 641 points under optimal allocation."""
    cover = write_map(
        tmp_path / "map.tif", np.repeat([1, 2, 3, 4], [800, 600, 12800, 25800]).reshape(200, 200).astype("uint8")
    )
    guesses = {1: 0.7, 2: 0.6, 3: 0.9, 4: 0.95}
    assert (
        len(rs.design(cover, target_se=0.01, expected_accuracy=guesses, allocation="optimal", min_per_class=2)) == 641
    )


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "shp", "csv"])
def test_each_format_can_be_labelled_and_assessed(cover, tmp_path, suffix):
    path = tmp_path / f"points.{suffix}"
    run("design", cover, "-o", path, "-n", 100)
    assert "--overwrite" in refusal("design", cover, "-o", path)
    frame = pandas.read_csv(path) if suffix == "csv" else geopandas.read_file(path)
    assert frame["class"].isna().all()
    frame["class"] = frame.strat_name
    frame.to_csv(path, index=False) if suffix == "csv" else frame.to_file(path)
    found = run("assess", cover, "-r", path)
    assert (found["overall_accuracy"], found["intervals"]["estimator"]) == (pytest.approx(1), "olofsson")


def test_without_georeferencing_there_are_shares_and_no_hectares(tmp_path):
    cover = write_map(tmp_path / "map.tif", noisy_pair()[0], crs=None, transform=None)
    frame = geopandas.read_file(rs.design(cover, tmp_path / "points.gpkg", count=30).path)
    found = rs.assess(cover, frame.assign(**{"class": frame.stratum}))
    assert found.estimates.hectares is None and found.estimates.shares.estimate[0] == pytest.approx(0.55, abs=0.01)
    assert "Share" in repr(found)


def test_a_guess_for_an_absent_class_is_ignored(cover):
    with pytest.warns(rs.RsclassifyWarning, match="'glacier' is ignored"):
        assert points(cover, expected_accuracy={"glacier": 0.9}) == points(cover)


def test_the_next_command_reads_the_map_as_the_design_did(cover, tmp_path):
    output = tmp_path / "my points.gpkg"
    sample = rs.design(cover, output, count=300, nodata=1)
    frame = geopandas.read_file(output)
    frame.assign(**{"class": frame.strat_name}).to_file(output)
    _, *words = shlex.split(sample.tables()[-1].rows[-1][1])
    assert [entry["name"] for entry in run(*words)["classes"]] == ["rare", "b", "c"]

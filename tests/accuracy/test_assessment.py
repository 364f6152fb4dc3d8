import csv
import warnings

import geopandas
import numpy as np
import pandas
import pytest
from rasterio.transform import from_origin
from sklearn import metrics

import rsclassify as rs
from tests.accuracy.builders import noisy_pair, points_at, values_at, write_map
from tests.builders import CRS, cells, read_raster, refusal, run, training_frame, write_raster

NAMES = {1: "water", 2: "forest", 3: "crop"}
STRIPES = np.tile(np.repeat([1, 2, 3], 10), (20, 1)).astype("uint8")


@pytest.fixture
def cover(tmp_path):
    return write_map(tmp_path / "map.tif", STRIPES, NAMES)


def counts(cover, reference, **options):
    return rs.assess(cover, reference, **options).to_dict()["matrix"]["counts"]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "float32"])
def test_measures_equal_scikit_learns(tmp_path, dtype):
    truth, mapped = noisy_pair()
    codes = np.array([0, 1, 7, 2_000_000 if dtype == "int32" else 200], dtype)
    truth, mapped = codes[truth], codes[mapped]
    truth[:30], mapped[:, :7] = 0, 99
    paths = write_map(tmp_path / "map.tif", mapped, nodata=99), write_map(tmp_path / "truth.tif", truth)

    found = rs.assess(*paths, workers=2, memory=1).to_dict()

    y, predicted = (array[30:, 7:].ravel() for array in (truth, mapped))
    assert found["matrix"]["counts"] == metrics.confusion_matrix(y, predicted).T.tolist()
    assert np.allclose(found["matrix"]["probabilities"], metrics.confusion_matrix(y, predicted, normalize="true").T)
    assert found["kappa"] == pytest.approx(metrics.cohen_kappa_score(y, predicted))
    assert found["overall_accuracy"] == pytest.approx(metrics.accuracy_score(y, predicted))
    ours = [[c[key] for c in found["classes"]] for key in ("users_accuracy", "producers_accuracy", "f1")]
    assert np.allclose(ours, metrics.precision_recall_fscore_support(y, predicted, average=None)[:3])
    assert found["reference"]["left_out"] == {"on nodata": 90 * 7}


def test_every_point_is_a_unit_or_is_counted_as_left_out(tmp_path):
    array = STRIPES.copy()
    array[5, 5] = 255
    labels = ["water", "forest", "water", "water", "water", None, "crop"]
    frame = points_at([1, 1, 1, 5, -3, 2, 2], [1, 1, 1, 5, 4, 2, 2], labels)
    frame.loc[6, "geometry"] = None

    found = rs.assess(write_map(tmp_path / "map.tif", array, NAMES, nodata=255), frame).to_dict()

    assert found["matrix"]["counts"][0] == [2, 1, 0]
    left_out = {"on nodata": 1, "outside the map": 1, "not labelled": 1, "without a position": 1}
    assert found["reference"]["left_out"] == left_out
    assert found["intervals"] is None and "--design" in found["method"]


def test_zero_is_a_class_of_a_map_and_of_a_reference_with_other_nodata(tmp_path):
    cover = write_map(tmp_path / "map.tif", STRIPES - 1)
    assert counts(cover, points_at([0, 0], [0, 15], [0, 0]))[:2] == [[1, 0, 0], [1, 0, 0]]
    assert np.trace(counts(cover, write_map(tmp_path / "a.tif", STRIPES - 1, nodata=255))) == 600
    with pytest.warns(rs.RsclassifyWarning, match="0 is a class of the map"):
        assert np.trace(counts(cover, write_map(tmp_path / "b.tif", STRIPES - 1))) == 400
    assert rs.assess(cover, points_at([0, 0], [0, 15], [1, 1]), nodata=0).comparison.left_out == {"on nodata": 1}


def test_classes_pair_by_name_whatever_their_codes(cover):
    places, diagonal = ([0, 0, 0], [0, 10, 20]), np.eye(3, dtype=int).tolist()
    assert counts(cover, points_at(*places, [" Water", "FOREST", "crop"])) == diagonal
    assert counts(cover, points_at(*places, [1, 2, 3])) == diagonal
    assert counts(cover, points_at(*places, ["water", "2", "3"])) == diagonal
    assert counts(cover, points_at(*places, [3, 1, 2], name=list(NAMES.values()))) == diagonal


def test_one_code_under_two_names_needs_a_choice(cover):
    frame = points_at([0, 0, 0], [0, 10, 20], [1, 2, 3], name=["water", "forest", "town"])
    with pytest.raises(rs.InputError, match=r"Code 3 is 'town'.*'crop'.*--match"):
        rs.assess(cover, frame)
    assert rs.assess(cover, frame, match="code").overall_accuracy == 1
    assert rs.assess(cover, frame, match="name").overall_accuracy == pytest.approx(2 / 3)


def test_text_is_never_paired_with_bare_codes_by_its_order(tmp_path):
    cover, frame = write_map(tmp_path / "map.tif", STRIPES), points_at([0, 0, 0], [0, 10, 20], list(NAMES.values()))
    with pytest.raises(rs.InputError, match="--legend"):
        rs.assess(cover, frame)
    (tmp_path / "legend.csv").write_text("code,name,parent\n1,water,\n2,forest,green\n3,crop,green\n")
    found = rs.assess(cover, frame, legend=tmp_path / "legend.csv").to_dict()["matrix"]
    assert (found["row_labels"], found["counts"]) == (["water", "green"], [[1, 0], [0, 2]])


def test_absent_classes_are_undefined_and_not_zero(cover):
    result = rs.assess(cover, points_at([0, 0, 0], [0, 1, 10], ["water", "town", "forest"]))
    crop, town = result.to_dict()["classes"][2:]
    assert [crop[key] for key in ("users_accuracy", "producers_accuracy", "f1")] == [None] * 3
    assert [town[key] for key in ("code", "users_accuracy", "producers_accuracy", "f1")] == [None, None, 0, 0]
    assert "n/a" in repr(result) and "nan" not in repr(result)


def test_unclassified_is_wrong_and_costs_the_worst_loss(tmp_path):
    cover = write_map(tmp_path / "map.tif", STRIPES, {1: "water", 2: "forest", 3: "Unclassified"})
    frame = points_at([0] * 6, [0, 1, 10, 11, 2, 20], ["water"] * 3 + ["forest"] * 3)
    (tmp_path / "loss.csv").write_text("true,forest,water\nwater,3,0\nforest,0,12\n")

    found = rs.assess(cover, frame, loss=tmp_path / "loss.csv").to_dict()

    assert found["matrix"]["row_labels"] == ["water", "forest", "Unclassified"]
    assert [found["overall_accuracy"], found["accuracy_of_classified"]] == pytest.approx([3 / 6, 3 / 5])
    assert [c["risk"] for c in found["classes"]] == pytest.approx([3 / 3, 24 / 3])
    assert found["average_risk"] == pytest.approx(27 / 6)


@pytest.mark.parametrize("options", [{}, {"aoi": "500030,4199550,500570,4199980"}, {"resolution": 5}])
def test_training_ground_is_left_out_on_any_grid(small, options):
    cover = rs.classify(small.image, rs.train(small.image, small.training), small.map, **options)
    frame = geopandas.GeoDataFrame({"class": ["crop"]}, geometry=[cells(4, 9, 18, 20)], crs=CRS)
    scale = 4 if "resolution" in options else 1

    found = rs.assess(cover, frame, field="class").comparison

    assert (found.counts.sum(), found.left_out) == (104 * scale, {"in the training areas": 50 * scale})
    assert rs.assess(cover, frame, keep_training=True).matrix.counts.sum() == 154 * scale
    assert rs.assess(cover, points_at([5, 20], [5, 5], ["crop"] * 2)).comparison.left_out == {
        "in the training areas": 1
    }
    assert "--keep-training" in refusal("assess", small.map, "-r", small.training)


def test_polygons_get_no_intervals_and_say_why(small):
    cover = write_raster(small.map, small.truth)
    training_frame([1, 2, 3]).to_file(reference := small.map.with_name("reference.gpkg"))
    found = run("assess", cover, "-r", reference)
    assert found["intervals"] is None and "picked by hand" in found["method"]
    assert "picked by hand" in refusal("assess", cover, "-r", reference, "--design", "simple")


@pytest.fixture
def survey(tmp_path):
    """A map, and points from its design that are labelled with the truth."""
    truth, mapped = noisy_pair()
    cover = write_map(tmp_path / "map.tif", mapped)
    frame = rs.design(cover, count=300).to_frame()
    return cover, frame.assign(**{"class": values_at(write_map(tmp_path / "truth.tif", truth), frame)})


def test_carried_strata_equal_stated_ones(survey, tmp_path):
    cover, frame = survey
    later, bare = write_map(tmp_path / "later.tif", np.roll(read_raster(cover), 1)), frame[["class", "geometry"]]
    same, other = (rs.assess(path, frame).to_dict()["intervals"] for path in (cover, later))
    assert (same["estimator"], other["estimator"]) == ("olofsson", "stehman")
    assert same == rs.assess(cover, bare, design="stratified").to_dict()["intervals"]
    assert other == rs.assess(later, bare, strata=cover).to_dict()["intervals"]
    assert [c["hectares"]["estimate"] for c in same["classes"]] == pytest.approx(
        [c["hectares"]["estimate"] for c in other["classes"]]
    )


def test_cloud_on_a_later_map_shrinks_the_ground_that_is_estimated(survey, tmp_path):
    cover, frame = survey
    later = write_map(tmp_path / "later.tif", read_raster(cover) * (np.arange(150) < 75).astype("uint8"), nodata=0)
    result = rs.assess(later, frame)
    assert result.estimates.hectares.estimate.sum() == pytest.approx(90, rel=0.15)
    assert result.estimates.shares.estimate.sum() == pytest.approx(1)


@pytest.mark.parametrize("deleted", [False, True])
def test_an_empty_stratum_is_not_shared_out_among_the_others(survey, deleted):
    cover, frame = survey
    frame = (
        frame[frame.stratum != 3] if deleted else frame.assign(**{"class": frame["class"].where(frame.stratum != 3)})
    )
    with pytest.warns(rs.RsclassifyWarning, match="No usable point lies in '3'"):
        result = rs.assess(cover, frame)
    found, sampled = result.to_dict(), (read_raster(cover) != 3).mean()
    assert found["intervals"]["sampled_share"] == pytest.approx(sampled)
    assert result.estimates.weights.sum() == pytest.approx(180 * sampled)
    assert found["intervals"]["classes"][2]["hectares"]["estimate"] is found["classes"][2]["producers_accuracy"] is None


def test_a_stratum_of_one_point_leaves_undefined_only_what_needs_its_variance(survey):
    cover, frame = survey
    found = rs.assess(cover, frame[(frame.stratum != 3) | ~frame.stratum.duplicated()]).estimates
    assert np.isfinite(found.overall.estimate) and np.isnan(found.overall.half_width)
    assert np.isnan(found.users.half_width).tolist() == [False, False, True]


def test_a_simple_sample_too_thin_to_stratify_is_binomial(cover):
    frame = points_at(range(10), [0] * 5 + [10] * 5, ["water"] * 7 + ["forest"] * 3)
    found = rs.assess(cover, frame, design="simple").estimates
    assert [found.overall.estimate, found.overall.standard_error] == pytest.approx([0.8, np.sqrt(0.8 * 0.2 / 9)])
    assert found.hectares.estimate == pytest.approx([4.2, 1.8, 0])


def test_the_strata_never_pass_for_labels(survey, tmp_path):
    cover, frame = survey
    rs.design(cover, points := tmp_path / "points.gpkg")
    assert "labelled yet" in refusal("assess", cover, "-r", points)
    assert "comes from the design" in refusal("assess", cover, "-r", points, "-f", "stratum")
    with pytest.raises(rs.InputError, match="added by hand"):
        rs.assess(cover, frame.assign(stratum=frame.stratum.where(frame.point > 1)))


def test_a_reference_raster_on_another_grid(cover, tmp_path):
    finer = write_map(
        tmp_path / "fine.tif", STRIPES.repeat(2, 0).repeat(2, 1), transform=from_origin(500_100, 4_200_000, 5, 5)
    )
    assert counts(cover, finer) == [[0, 0, 0], [200, 0, 0], [0, 200, 0]]


def test_csv_holds_the_numbers_and_replaces_nothing(survey, tmp_path):
    cover, frame = survey
    frame.assign(x=frame.geometry.x, y=frame.geometry.y).drop(columns="geometry").to_csv(points := tmp_path / "p.csv")
    found = run("assess", cover, "-r", points, "--csv", tmp_path / "a.csv")
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [float(row["hectares_half_width"]) for row in rows] == [
        c["hectares"]["half_width"] for c in found["intervals"]["classes"]
    ]
    assert (tmp_path / "a_counts.csv").read_text().startswith("Map \\ Reference,1,2,3")
    assert "--overwrite" in refusal("assess", cover, "-r", points, "--csv", tmp_path / "a.csv")
    assert "is an input" in refusal("assess", cover, "-r", points, "--csv", points, "--overwrite")
    assert "with --csv" in refusal("assess", cover, "-r", points, "-o", tmp_path / "b.csv")


def test_what_is_no_map_is_refused(small, tmp_path):
    assert "4 bands" in refusal("assess", small.image, "-r", small.training)
    assert "whole numbers" in refusal("areas", write_raster(tmp_path / "ndvi.tif", small.truth / 7))
    assert "limit is 1,000" in refusal(
        "design", write_raster(tmp_path / "dem.tif", np.arange(2500, dtype="int16").reshape(50, 50))
    )


def test_parents_merge_a_named_map_as_they_do_the_reference(small, tmp_path):
    cover, legend = rs.map_scene(small.image, small.training, small.map), tmp_path / "legend.csv"
    legend.write_text("code,name,parent\n1,water,\n2,forest,land\n3,crop,land\n")
    result = rs.assess(cover, points_at([20] * 3, [5, 25, 45], ["forest", "crop", "water"]), legend=legend)
    assert (result.matrix.legend.names, result.overall_accuracy) == (["land", "water"], 1)
    assert "land" in rs.write_report(result, tmp_path / "report.html", image=small.image).read_text()
    assert rs.plot_scatter(rs.assess(cover, small.training, legend=legend, keep_training=True)).axes


def test_bare_codes_against_codes_that_were_dealt_out(tmp_path):
    cover, legend = write_map(tmp_path / "map.tif", STRIPES, {1: "crop", 2: "forest", 3: "water"}), tmp_path / "l.csv"
    places = [0, 0, 0, 1, 1, 1], [0, 10, 20] * 2
    with pytest.raises(rs.InputError, match=r"33% agrees.*100% with another.*--legend.*--match code"):
        rs.assess(cover, other := points_at(*places, [3, 2, 1] * 2))
    with pytest.warns(rs.RsclassifyWarning, match="1 = crop, 2 = forest"):
        assert rs.assess(cover, points_at(*places, [1, 2, 3] * 2)).overall_accuracy == 1
    legend.write_text("code,name\n1,water\n2,forest\n3,crop\n")
    drawn = rs.design(cover, count=30).to_frame()
    with warnings.catch_warnings(action="error", category=rs.RsclassifyWarning):
        assert rs.assess(cover, other, legend=legend).overall_accuracy == 1
        assert rs.assess(cover, other, match="code").overall_accuracy == pytest.approx(1 / 3)
        assert rs.assess(cover, drawn.assign(**{"class": drawn.stratum})).overall_accuracy == pytest.approx(1)


def test_a_design_that_was_topped_up_counts_each_point_once(survey, tmp_path):
    cover, larger = survey
    first = rs.design(cover, count=150).to_frame()
    first["class"] = values_at(tmp_path / "truth.tif", first)
    with pytest.warns(rs.RsclassifyWarning, match="150 design points"):
        found = rs.assess(cover, pandas.concat([first, larger], ignore_index=True))
    assert (found.matrix.counts.sum(), found.comparison.left_out) == (300, {"repeated": 150})
    assert found.estimates.overall.half_width == pytest.approx(rs.assess(cover, larger).estimates.overall.half_width)


def test_unclassified_in_a_reference_raster_is_counted(small, tmp_path):
    reference = rs.map_scene(small.image, small.training, small.map, reject=0.3)
    blank = (read_raster(small.map) == reference.unclassified).sum()
    found = rs.assess(write_map(tmp_path / "other.tif", small.truth), small.map, match="code").comparison
    assert found.left_out == {"Unclassified in the reference": blank}
    assert found.counts.sum() + blank == small.truth.size


def test_a_loss_table_may_hold_absent_classes_and_unclassified(tmp_path):
    cover = write_map(tmp_path / "map.tif", STRIPES, {1: "water", 2: "forest", 3: "Unclassified"})
    frame = points_at([0] * 4, [0, 10, 11, 20], ["water", "water", "forest", "forest"])
    path = tmp_path / "loss.csv"
    path.write_text("true,ice,forest,Unclassified,water\nice,0,9,9,9\nwater,9,3,1,0\nforest,9,0,0.5,12\n")
    for loss in (path, pandas.read_csv(path, index_col=0).to_dict("index")):
        result = rs.assess(cover, frame, loss=loss)
        assert [c["risk"] for c in result.to_dict()["classes"]] == pytest.approx([3 / 2, 0.5 / 2])
    assert result.loss_table().rows == [["water", 0, 3, 1], ["forest", 12, 0, 0.5]]


def test_merging_classes_leaves_the_strata_on_which_points_were_drawn(tmp_path):
    array = np.tile(np.repeat([0, 1, 2, 3], [20, 2, 18, 10]), (20, 1)).astype("uint8")
    cover, legend = write_map(tmp_path / "map.tif", array, NAMES), tmp_path / "legend.csv"
    legend.write_text("code,name,parent\n1,water,wild\n2,forest,wild\n3,crop,\n")
    truths = np.repeat(["crop", "wild", "crop"], 10)
    points = points_at(np.tile(np.arange(10), 3), np.repeat([20, 30, 45], 10), truths)
    for told in ({"design": "stratified"}, {"strata": cover}):
        found = rs.assess(cover, points, legend=legend, nodata=0, **told)
        assert found.overall_accuracy == pytest.approx(28 / 30) and found.estimates.strata.coverage == 1

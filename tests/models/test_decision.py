"""The decision rules, against theory on simulated Gaussians."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
from affine import Affine
from scipy import stats

import rsclassify as rs
from rsclassify.models.ranking import to_angles
from rsclassify.models.tails import Tails
from tests.builders import (
    TRANSFORM,
    read_raster,
    reference_posteriors,
    refusal,
    run,
    stripes,
    training_frame,
    write_raster,
)

APART = 2.0  # between the two means, in standard deviations
LOSS = {1: {1: 0, 2: 1}, 2: {1: 6, 2: -1}}


def two_classes(count, seed):
    values = np.random.default_rng(seed).normal(size=(2 * count, 3))
    values[count:, 0] += APART
    return values, np.repeat([1, 2], count)


@pytest.fixture(scope="module")
def pair():
    return rs.fit(*two_classes(20_000, 0), regularize="none")


PIXELS, TRUTH = two_classes(100_000, 1)


@pytest.mark.parametrize("prior", [0.5, 0.85])
def test_the_error_rate_is_the_bayes_error(prior, pair):
    wrong = pair.predict(PIXELS, priors={1: prior, 2: 1 - prior}) != TRUTH
    threshold = APART / 2 + np.log(prior / (1 - prior)) / APART
    bayes = prior * stats.norm.sf(threshold) + (1 - prior) * stats.norm.cdf(threshold - APART)
    assert prior * wrong[TRUTH == 1].mean() + (1 - prior) * wrong[TRUTH == 2].mean() == pytest.approx(bayes, abs=0.003)


def test_the_loss_rule_has_the_lowest_average_risk(pair):
    def risk(**rule):
        return np.array([[0, 1], [6, -1]])[TRUTH - 1, pair.predict(PIXELS, **rule) - 1].mean()

    rivals = [{}, {"randomize": True}, *({"likelihood_ratio": ratio} for ratio in (0.5, 3, 15, 60))]
    assert all(risk(loss=LOSS) < risk(**rule) for rule in rivals)
    assert np.array_equal(pair.predict(PIXELS, loss=LOSS), pair.predict(PIXELS, likelihood_ratio=7))


def test_the_lower_code_wins_where_it_is_at_least_so_many_times_as_likely(pair):
    first, second = reference_posteriors(*two_classes(20_000, 0), PIXELS).T
    assert np.array_equal(pair.predict(PIXELS, likelihood_ratio=2.5), np.where(first >= 2.5 * second, 1, 2))


def test_random_labels_follow_the_posterior_and_are_never_better(pair):
    drawn, posteriors = pair.predict(PIXELS, randomize=True, seed=5), pair.predict_proba(PIXELS)[:, 1]
    for low in np.arange(0, 1, 0.2):
        within = (posteriors >= low) & (posteriors < low + 0.2)
        assert (drawn[within] == 2).mean() == pytest.approx(posteriors[within].mean(), abs=0.012)
    assert (drawn != TRUTH).mean() > (pair.predict(PIXELS) != TRUTH).mean()
    assert np.array_equal(drawn, pair.predict(PIXELS, randomize=True, seed=5))
    assert not np.array_equal(drawn, pair.predict(PIXELS, randomize=True, seed=6))


def test_an_ambiguous_pixel_is_unclassified(pair):
    assert np.array_equal(pair.predict(PIXELS, min_posterior=0.8) == 255, pair.predict_proba(PIXELS).max(axis=1) < 0.8)


@pytest.mark.parametrize("bands", [4, 10, 50])
@pytest.mark.parametrize("samples_a_band", [3, 100])
def test_the_textbook_rule_rejects_the_stated_share_of_true_members(bands, samples_a_band):
    random, classes = np.random.default_rng(bands), 600 // bands if samples_a_band == 3 else 4
    rejected = []
    for _ in range(4):
        means = random.normal(0, 1000, (classes, 1, bands))
        taught, fresh = (
            means + random.normal(size=(classes, n, bands)) for n in (samples_a_band * bands, 60_000 // classes)
        )
        model = rs.fit(taught.reshape(-1, bands), np.arange(1, classes + 1).repeat(taught.shape[1]), regularize="none")
        rejected.append((model.predict(fresh, reject=0.01) == 255).mean())
    assert np.mean(rejected) == pytest.approx(0.01, abs=0.0025)


@pytest.fixture
def noisy(small):
    """A scene whose classes overlap, its model, and the reference posteriors as (classes, rows, columns)."""
    array = stripes(noise=1200)[0]
    samples = rs.sample(rs.open_scene(write_raster(small.image, array)), small.training)
    small.array, small.samples, small.model = array, samples, rs.fit(samples, regularize="none")
    small.posteriors = reference_posteriors(samples.values, samples.labels, array.reshape(4, -1).T).T.reshape(3, 48, 60)
    return small


def test_a_merged_class_is_as_typical_as_the_subclass_that_suits_best():
    tails = Tails.hotelling(np.array([30, 200, 9]), np.array([29, 199, 8]), 4)
    distances = np.random.default_rng(0).chisquare(2, (3, 64)) * 6
    distances[:, :2] = 0, 1e300
    each = stats.f.sf(distances / tails.scale[:, None], tails.numerator[:, None], tails.denominator[:, None])
    labels = np.arange(64) // 2 % 2
    expected = np.where(labels, each[1], np.maximum(each[0], each[2]))
    assert np.allclose(tails.typicality(distances, labels, [0, 1, 0]), expected, atol=1e-4)


def test_angles_are_arccosines():
    cosines = np.r_[np.linspace(-1, 1, 1024), 1 - np.geomspace(1e-16, 1, 64)]
    assert abs(to_angles(cosines.copy()) - np.arccos(cosines)).max() < 1e-13


def test_the_confidence_bands(noisy):
    cover = rs.classify(noisy.image, noisy.model, noisy.map, confidence=True, reject=0.1)
    with rasterio.open(cover.companion("confidence")) as dataset:
        assert dataset.descriptions == ("top posterior", "margin", "entropy", "typicality")
        found = dataset.read()
    ranked, tails = np.sort(noisy.posteriors, axis=0), []
    for position in range(3):
        members = noisy.samples.of_class(position)
        offsets = noisy.array.transpose(1, 2, 0) - members.mean(axis=0)
        distances = np.einsum("rci,ij,rcj->rc", offsets, np.linalg.inv(np.cov(members.T)), offsets)
        tails.append(stats.f.sf(distances * 200 / 201 * 196 / (199 * 4), 4, 196))
    typicality = np.choose(noisy.posteriors.argmax(axis=0), tails)
    expected = [ranked[2], ranked[2] - ranked[1], stats.entropy(noisy.posteriors, base=3), typicality]
    assert np.allclose(found, expected, atol=2e-4)
    assert np.array_equal(cover.read() == cover.unclassified, typicality < 0.1)
    assert "Unclassified" in noisy.map.with_suffix(".qml").read_text()


@pytest.mark.parametrize(
    "table",
    [
        "class,prior\nwater,0.1\ncrop,0.7\nforest,0.2\n",
        "\ufeffPriors from the census;\r\n;\r\nClass;Prior\r\nFOREST;0,2\r\n\r\n3;0,1\r\n crop ;0,7\r\nTotal;1\r\n",
        "1\t70%\n2\t20%\n3\t10%\n",
        "crop;7.000\nforest;2.000,0\nwater;1000\n",
        "water,forest,crop\n100,200,700\n",
        "prior,code,name\n7,1,crop\n2,2,forest\n1,3,water\n",
    ],
)
def test_a_prior_table_is_keyed_by_class_however_it_was_saved(table, noisy, tmp_path):
    (tmp_path / "priors.csv").write_bytes(table.encode())
    expected = (noisy.posteriors * np.array([7, 2, 1])[:, None, None]).argmax(axis=0) + 1
    assert np.array_equal(
        rs.classify(noisy.image, noisy.model, noisy.map, priors=tmp_path / "priors.csv").read(), expected
    )


def test_priors_given_at_training_are_the_models_default(noisy):
    frame = training_frame().drop(index=[3, 5])
    model = rs.train(noisy.image, frame, priors="sample", regularize="none")
    pixels, samples = noisy.array.reshape(4, -1).T, rs.sample(rs.open_scene(noisy.image), frame)
    assert np.allclose(
        model.predict_proba(pixels), reference_posteriors(samples.values, samples.labels, pixels, [2, 1, 1])
    )
    assert np.allclose(
        model.predict_proba(pixels, priors="equal"), reference_posteriors(samples.values, samples.labels, pixels)
    )


def test_a_prior_raster_is_matched_by_name_aligned_and_mixed(noisy, tmp_path):
    coarse = np.random.default_rng(0).dirichlet([0.3] * 3, (20, 30)).transpose(2, 0, 1).astype("float32")
    path = write_raster(
        tmp_path / "p.tif", coarse[::-1], ["Water", "forest", "crop"], transform=TRANSFORM * Affine.scale(2)
    )
    priors = np.pad(coarse.repeat(2, 1).repeat(2, 2), ((0, 0), (0, 8), (0, 0)), constant_values=1 / 3) * 0.9 + 0.1 / 3
    expected = (noisy.posteriors * priors).argmax(axis=0) + 1
    assert np.array_equal(rs.classify(noisy.image, noisy.model, noisy.map, priors=path, memory=0.02).read(), expected)
    stored = rs.train(noisy.image, noisy.training, priors=path, regularize="none")
    assert np.array_equal(rs.classify(noisy.image, stored, tmp_path / "b.tif").read(), expected)


def test_last_years_posteriors_cannot_forbid_real_change(small, tmp_path):
    before = rs.map_scene(small.image, small.training, tmp_path / "before.tif", regularize="none").companion(
        "posterior"
    )
    changed, model = write_raster(tmp_path / "now.tif", small.array[:, :, ::-1]), tmp_path / "before_model.json"
    assert np.array_equal(rs.classify(changed, model, small.map, priors=before).read(), small.truth[:, ::-1])
    assert np.array_equal(
        rs.classify(changed, model, tmp_path / "b.tif", priors=before, prior_mix=0).read(), small.truth
    )


@pytest.mark.parametrize(
    "table",
    [
        "truth,crop,forest,water\ncrop,0,1,2.5\nforest,4,-1,1\nwater,9,3,0\n",
        "Losses;;;\n;Water;1;forest\n3;0;9;3\nCrop;2,5;0;1\nforest;1;4;−1\n",
    ],
)
def test_a_loss_table_has_true_classes_as_rows(table, noisy, tmp_path):
    (tmp_path / "loss.csv").write_text(table, "utf-8")
    noisy.model.save(tmp_path / "m.json")
    run("classify", noisy.image, "-m", tmp_path / "m.json", "-o", noisy.map, "--loss", tmp_path / "loss.csv", "--risk")
    risks = np.einsum("td,trc->drc", [[0, 1, 2.5], [4, -1, 1], [9, 3, 0]], noisy.posteriors)
    assert np.array_equal(read_raster(noisy.map), risks.argmin(axis=0) + 1)
    assert np.allclose(read_raster(tmp_path / "map_risk.tif"), risks.min(axis=0), atol=1e-5)


@pytest.mark.parametrize(
    ("option", "table", "cause"),
    [
        ("priors", "crop,1\nforest,1\n", "'water' is missing"),
        ("priors", "crop,1\nforest,1\nwater,1\nsand,1\n", "'sand' is not a class"),
        ("priors", "crop,1\n1,2\nforest,1\nwater,1\n", "'crop' stands 2 times"),
        ("priors", "crop,1\nforest,-1\nwater,1\n", "negative"),
        ("priors", "crop,1\nforest,half\nwater,1\n", "line 2: 'half' is not a number"),
        ("priors", 'crop,"12,500"\nforest,900\nwater,40\n', "may be a decimal or thousands"),
        ("loss", "0,1,1\n1,0,1\n1,1,0\n", "loss.csv"),
        ("loss", ",crop,forest\ncrop,0,1\nforest,1,0\nwater,1,1\n", "header row: class 'water' is missing"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(option, table, cause, small, tmp_path):
    (tmp_path / f"{option}.csv").write_text(table)
    assert cause in refusal(
        "map", small.image, "-t", small.training, "-o", small.map, f"--{option}", tmp_path / f"{option}.csv"
    )


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--likelihood-ratio 2 --priors sample", "replaces priors and loss"),
        ("--likelihood-ratio 2 --loss x.csv", "replaces priors and loss"),
        ("--randomize --loss x.csv", "chooses the label"),
        ("--method knn --reject 0.01", "needs Gaussian classes"),
        ("--method naive-bayes --density histogram --reject 0.01", "needs Gaussian classes"),
        ("--prior-mix 0.5", "raster of priors"),
        ("--method sam --min-posterior 0.5", "gives angles"),
        ("--method sam --confidence", "gives angles"),
        ("--max-angle 0.1", "for --method sam"),
        ("--method knn --bandwidth 1", "It is for: parzen"),
        ("--reject 5", "must be a number in (0, 1)"),
        ("--priors uniform", "Give equal, sample"),
    ],
)
def test_a_meaningless_combination_is_refused_before_any_work(options, reason, tmp_path):
    assert reason in refusal("map", "absent.tif", "-t", "absent.gpkg", "-o", tmp_path / "map.tif", *options.split())


def test_a_likelihood_ratio_takes_the_place_of_a_stored_prior_raster():
    model = rs.fit(*two_classes(50, 0))
    pixels = two_classes(50, 1)[0]
    stored = replace(model, prior_raster="priors.tif")
    assert np.array_equal(stored.predict(pixels, likelihood_ratio=2), model.predict(pixels, likelihood_ratio=2))


def test_a_likelihood_ratio_needs_two_classes(small):
    assert "there are 3" in refusal("map", small.image, "-t", small.training, "-o", small.map, "--likelihood-ratio", 2)


@pytest.mark.parametrize("command", ["map", "train"])
def test_priors_that_are_neither_table_nor_raster_are_refused_before_any_work(command, tmp_path):
    (priors := tmp_path / "priors.xlsx").write_text("x")
    assert "as CSV" in refusal(command, "absent.tif", "-t", "absent.gpkg", "-o", tmp_path / "a.tif", "--priors", priors)


def test_a_categorical_band_is_multiplied_into_the_gaussians(noisy, tmp_path):
    soil = np.where(np.random.default_rng(0).random((48, 60)) < 0.6, noisy.truth * 10, 0).astype("uint8")
    soil[47] = 99
    images = [noisy.image, write_raster(tmp_path / "soil.tif", soil)]
    options = {"regularize": "none", "posterior_dtype": "float32"}
    cover = rs.map_scene(images, noisy.training, noisy.map, categorical="soil", **options)
    seen, labels = soil[noisy.samples.rows, noisy.samples.columns], noisy.samples.labels
    table = np.array([[((seen[labels == k] == value).sum() + 1) / 204 for value in range(100)] for k in range(3)])
    expected = noisy.posteriors * table[:, soil]
    assert np.allclose(read_raster(cover.companion("posterior")), expected / expected.sum(axis=0), atol=1e-6)
    assert np.array_equal(rs.classify(images, tmp_path / "map_model.json", tmp_path / "b.tif").read(), cover.read())


@pytest.mark.parametrize(("missing", "nodata"), [(0, 0), (np.nan, None)])
def test_a_prior_band_that_is_nodata_weighs_nothing(missing, nodata, noisy, tmp_path):
    bands = np.broadcast_to(np.float32([0.5, 0.5, missing])[:, None, None], (3, 48, 60))
    cover = rs.classify(
        noisy.image, noisy.model, noisy.map, priors=write_raster(tmp_path / "p.tif", bands, nodata=nodata), prior_mix=0
    )
    assert np.array_equal(cover.read(), noisy.posteriors[:2].argmax(axis=0) + 1)


def test_classes_may_come_and_go_since_last_years_posteriors(small, tmp_path):
    before = rs.map_scene(small.image, training_frame(["crop", "forest", "marsh"]), tmp_path / "before.tif")
    with pytest.warns(rs.RsclassifyWarning, match="no band for water"):
        cover = rs.map_scene(small.image, small.training, small.map, priors=before.companion("posterior"))
    assert np.array_equal(cover.read(), small.truth)


def test_a_loss_from_python_must_be_finite(pair):
    with pytest.raises(rs.OptionError, match="not 'inf'"):
        pair.predict(PIXELS, loss={1: {1: 0, 2: np.inf}, 2: {1: 1, 2: 0}})

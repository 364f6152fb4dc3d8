from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import rsclassify as rs
from rsclassify.models.classifier import Reach, by_chunks
from rsclassify.models.decision import Decision
from rsclassify.models.gaussians import Gaussians
from rsclassify.models.pixels import Pixels
from rsclassify.models.racing import LEAST_BANDS
from rsclassify.models.sifting import LEAST_PIXELS
from rsclassify.models.tempering import Doubt
from rsclassify.options import Deciding
from tests.builders import reference_posteriors


def random_classes(random, bands, classes=4, condition=1e3):
    means = random.normal(0, 2, (classes, bands))
    axes = np.linalg.qr(random.normal(size=(classes, bands, bands)))[0]
    return means, axes * np.geomspace(1, condition**-0.5, bands)


def draw(random, means, factors, count):
    values = np.concatenate(
        [m + random.normal(size=(count, len(m))) @ f.T for m, f in zip(means, factors, strict=True)]
    )
    return values, np.repeat(np.arange(1, len(means) + 1), count)


@pytest.mark.parametrize("bands", [1, 2, 3, 4, 5, 13, 64, 401])
def test_scores_are_normal_log_densities(bands):
    random = np.random.default_rng(bands)
    means, factors = random_classes(random, bands, 3)
    covariances = factors @ factors.transpose(0, 2, 1)
    pixels, _ = draw(random, means, factors, 23)
    expected = np.column_stack(
        [multivariate_normal(m, c).logpdf(pixels) for m, c in zip(means, covariances, strict=True)]
    )
    assert np.allclose(by_chunks(Gaussians(means, covariances).score, pixels, 3), expected, rtol=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_float32_scores_stay_within_their_bound(seed):
    random = np.random.default_rng(seed)
    bands = int(random.choice([1, 2, 3, 6, 10, 30, 100]))
    means, factors = random_classes(random, bands, condition=10 ** random.uniform(0, 8))
    means = means * 10 ** random.uniform(-1, 2) + 10 ** random.uniform(0, 6)
    factors *= 10 ** random.uniform(-2, 1, (4, 1, 1))
    classifier = Gaussians(means, factors @ factors.transpose(0, 2, 1))
    pixels = Pixels.of(draw(random, means, factors, 512)[0].T)
    estimate, exact = classifier.estimate(pixels), classifier.score(pixels)
    peak = np.diagonal(by_chunks(classifier.score, means, 4)).max()
    bound = estimate.absolute[:, None] + estimate.relative[:, None] * abs(estimate.scores)
    assert (abs(estimate.scores - (exact - peak)) <= bound).all()


@pytest.mark.parametrize("reach", [None, Reach(1e25)])
def test_the_bound_holds_for_a_far_class_of_almost_independent_bands(reach):
    """There each whitened band is the small difference of two large terms, among many tiny ones."""
    random, bands = np.random.default_rng(0), 200
    means, factors = np.zeros((3, bands)), np.eye(bands) + random.normal(0, 1e-3, (3, bands, bands))
    means[2, -1] = 40_000
    classifier = Gaussians(means, factors @ factors.transpose(0, 2, 1))
    values = means[2] + random.normal(0, 0.2, (4096, bands))
    values[:, -1] += 14
    estimate, exact = classifier.estimate(Pixels.of(values.T), reach), classifier.score(Pixels.of(values.T))
    bound = estimate.absolute[2] + estimate.relative[2] * abs(estimate.scores[2])
    assert (abs(estimate.scores[2] + estimate.offset - exact[2]) <= bound).all()


@pytest.mark.parametrize("seed", range(12))
def test_float32_posteriors_of_close_ill_conditioned_classes_are_within_a_thousandth(seed):
    random = np.random.default_rng(seed)
    bands = [2, 10, 60, 150][seed % 4]
    means, factors = random_classes(random, bands, 1, condition=10 ** random.uniform(4, 9))
    nudges = random.normal(0, bands**-0.5, (3, bands)) @ factors[0].T
    values, labels = draw(random, means + nudges, factors.repeat(3, axis=0), 8 * bands + 200)
    model = rs.fit(values, labels, regularize="none")
    fast = Decision.of(model, Deciding()).weigh(Pixels.of(values.T), posteriors=True).posteriors
    assert abs(fast.T[: len(values)] - model.predict_proba(values)).max() < 1e-3


@pytest.mark.parametrize("seed", range(8))
def test_dropping_hopeless_classes_changes_no_label_and_no_posterior_that_counts(seed):
    random = np.random.default_rng(seed)
    bands = LEAST_BANDS + int(random.integers(20))
    means, factors = random_classes(random, bands, 2, condition=10 ** random.uniform(1, 6))
    nudges = random.normal(0, 3 * bands**-0.5, (6, bands)) @ factors[0].T
    values, labels = draw(random, means[[0, 0, 0, 0, 0, 1]] + nudges, factors[[0, 0, 0, 0, 0, 1]], 4 * bands)
    model = rs.fit(values, labels, regularize="none")
    if seed % 2:
        typical = by_chunks(model.classifier.score, values, 6).max(axis=1).mean()
        model = replace(model, temperature=2.5, doubt=Doubt(typical + 10, 0.05))
    priors = dict(enumerate(np.exp(-random.uniform(0, 30, 6)), 1)) if seed % 4 > 1 else None
    decision, pixels = Decision.of(model, Deciding(priors=priors)), Pixels.of(values.T)
    exact, fast = (decision.weigh(pixels, posteriors=True, exact=exact) for exact in (True, False))
    assert np.array_equal(fast.winners, exact.winners)
    assert np.array_equal(decision.weigh(pixels, posteriors=False).winners, exact.winners)
    assert abs(fast.posteriors - exact.posteriors).max() < 1e-3
    assert exact.posteriors[fast.posteriors == 0].max() < 1e-6
    assert (model.classifier.estimate(pixels, Reach(14.0)).scores < -1e29).mean() > 0.1
    some = np.sort(random.choice(len(values), 37, replace=False))
    alone = decision.weigh(pixels.take(some), posteriors=True)
    assert np.array_equal(alone.posteriors[:, :37], fast.posteriors[:, some])


@pytest.mark.parametrize("prior", [1, 0])
def test_scoring_again_spares_only_the_classes_that_were_dropped(prior):
    """Not those of wild pixels, nor one that a zero prior rules out, which still says how typical a pixel is."""
    random = np.random.default_rng(0)
    means, factors = random_classes(random, LEAST_BANDS, 2, condition=1e6)
    nudges = random.normal(0, LEAST_BANDS**-0.5, (4, LEAST_BANDS)) @ factors[0].T
    values, labels = draw(random, means[[0, 0, 0, 1]] + nudges, factors[[0, 0, 0, 1]], 4 * LEAST_BANDS)
    model = rs.fit(values, labels, regularize="none")
    model = replace(model, doubt=Doubt(by_chunks(model.classifier.score, values, 4).max(), 0.05))
    wild = random.normal(size=(64, LEAST_BANDS)) * np.geomspace(1e3, 1e28, 64)[:, None]
    decision = Decision.of(model, Deciding(priors={1: prior, 2: 1, 3: 1, 4: 1}))
    tame = Pixels.of(values.T)
    exact, fast = (decision.weigh(tame, posteriors=True, exact=exact) for exact in (True, False))
    assert abs(fast.posteriors - exact.posteriors).max() < 1e-3
    exact, fast = (decision.weigh(Pixels.of(wild.T), posteriors=False, exact=exact) for exact in (True, False))
    assert np.array_equal(fast.winners, exact.winners) and len(set(exact.winners)) > 1


@pytest.mark.parametrize("seed", range(12))
def test_the_sieve_names_the_float64_winner_or_none(seed):
    random = np.random.default_rng(seed)
    bands, classes = [1, 10, 10, 10][seed % 4], int(random.integers(2, 70))
    means, factors = random_classes(random, bands, classes, condition=10 ** random.uniform(0, 3))
    factors *= 10 ** random.uniform(-0.5, 0.5, (classes, 1, 1))
    values = draw(random, means, factors, LEAST_PIXELS // classes + 1)[0]
    covariances, origin = factors @ factors.transpose(0, 2, 1), 10 ** random.uniform(0, 4, bands)
    classifier = Gaussians(means + origin, covariances)
    # Bisection puts a quarter of the pixels on a boundary between classes.
    one, other = values[::4].copy(), random.permutation(values[::4])
    own = by_chunks(classifier.score, one + origin, classes).argmax(axis=1)
    for _ in range(24):
        middle = (one + other) / 2
        same = (by_chunks(classifier.score, middle + origin, classes).argmax(axis=1) == own)[:, None]
        one, other = np.where(same, middle, one), np.where(same, other, middle)
    values[::4] = one
    values[1:200:4] *= np.geomspace(10, 1e28, 50)[:, None]
    scale, offset = 10 ** random.uniform(-4, 2, bands), origin * random.uniform(-1, 1, bands) ** 5
    pixels = Pixels.of(((values + origin - offset) / scale).astype(np.float32).T, scale, offset)
    (leaders, close), exact = classifier.leaders(pixels), classifier.score(pixels).argmax(axis=0)
    leaders[close] = -1
    assert np.array_equal(leaders[leaders >= 0], exact[leaders >= 0])
    assert (leaders[::4] < 0).mean() > 0.05 and (leaders[2::4] < 0).mean() < 0.1


def test_sifted_labels_are_the_float64_ones_also_in_a_tie():
    random = np.random.default_rng(0)
    values, labels = draw(random, *random_classes(random, 10, condition=10), 100)
    values, labels = np.concatenate([values, values[:100]]), np.r_[labels, [9] * 100]
    pixels = random.normal(0, 2, (LEAST_PIXELS, 10)).astype(np.float32)
    expected = reference_posteriors(values[:400], labels[:400], pixels, [0.25] * 4).argmax(axis=1) + 1
    assert np.array_equal(rs.fit(values, labels, regularize="none").predict(pixels), expected)


@pytest.mark.parametrize("bands", [2, 10, 40])
def test_pixels_on_a_boundary_get_the_float64_label(bands):
    random = np.random.default_rng(bands)
    values, labels = draw(random, *random_classes(random, bands, 2, condition=10), 200)
    model = rs.fit(values, labels, regularize="none", priors={1: 0.3, 2: 0.7})
    inside, outside = values[:200], values[200:]
    for _ in range(30):
        middle = (inside + outside) / 2
        first = reference_posteriors(values, labels, middle, [0.3, 0.7])[:, :1] > 0.5
        inside, outside = np.where(first, middle, inside), np.where(first, outside, middle)
    pixels = np.concatenate([inside, outside])
    expected = reference_posteriors(values, labels, pixels, [0.3, 0.7])
    assert np.array_equal(model.predict(pixels), expected.argmax(axis=1) + 1)
    fast = Decision.of(model, Deciding()).weigh(Pixels.of(pixels.T), posteriors=True).posteriors
    assert fast.dtype == np.float32
    assert abs(fast[:, :400].T - expected).max() < 1e-3


def test_a_tie_goes_to_the_lowest_code():
    values = np.random.default_rng(0).normal(size=(30, 3))
    model = rs.fit(np.concatenate([values, values]), [9] * 30 + [4] * 30, regularize="none")
    assert (model.predict(values) == 4).all()


@pytest.mark.parametrize("regularize", ["none", "auto"])
def test_the_units_of_a_band_change_no_label(regularize):
    random = np.random.default_rng(1)
    values, labels = draw(random, *random_classes(random, 5, condition=10), 60)
    pixels = random.normal(0, 2, (5000, 5))
    scale, shift = np.array([1e-9, 1, 1e12, -3, 1]), np.array([0, 1e6, 0, 5, -0.5])
    plain = rs.fit(values, labels, regularize=regularize).predict(pixels)
    changed = rs.fit(values * scale + shift, labels, regularize=regularize).predict(pixels * scale + shift)
    assert np.array_equal(plain, changed)


def test_a_pixel_that_overflows_float32_is_still_scored():
    random = np.random.default_rng(2)
    values = np.concatenate([random.normal(0, 1, (50, 2)), random.normal(0, 9, (50, 2))])
    model = rs.fit(values, [1] * 50 + [2] * 50, regularize="none")
    assert model.predict(np.array([[1e25, -1e25]])).tolist() == [2]


def spoil_few(values, labels):
    kept = (labels != 2) | (np.arange(len(labels)) % 20 == 0)
    return values[kept], labels[kept], "'2' has 3 pixels for 5 bands"


def spoil_constant(values, labels):
    values[:, 2] = 0.1
    return values, labels, "constant in band 3"


def spoil_repeated(values, labels):
    values[:, 3] = values[:, 0]
    return values, labels, "band 4 as a copy"


def spoil_dependent(values, labels):
    values[:, 4] = 2 * values[:, 0] - values[:, 1]
    return values, labels, "band 5 as a copy or combination"


def spoil_saturated(values, labels):
    values[labels == 3] = 255
    return values, labels, "'3' is constant"


@pytest.mark.parametrize("spoil", [spoil_few, spoil_constant, spoil_repeated, spoil_dependent, spoil_saturated])
def test_a_singular_class_is_regularised_by_default_and_refused_by_the_textbook(spoil):
    random = np.random.default_rng(3)
    means, factors = random_classes(random, 5, condition=4)
    values, labels, cause = spoil(*draw(random, means * 4, factors, 60))
    model = rs.fit(values, labels)
    assert model.notes
    assert all((model.predict(values[labels == code]) == code).mean() > 0.95 for code in range(1, 5))
    with pytest.raises(rs.InputError, match=cause):
        rs.fit(values, labels, regularize="none")

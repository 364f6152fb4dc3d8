"""Each method against an independent implementation, and against the published Statlog figures."""

import numpy as np
import pytest
import spectral
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import multivariate_normal, norm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import BernoulliNB, CategoricalNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import rsclassify as rs
from rsclassify.bands import Band
from rsclassify.models.classifier import by_chunks
from rsclassify.models.methods.perceptron import make_network
from tests.builders import real_data

# Classes and bands: two classes are a case apart for scikit-learn, and odd numbers are for the kernels.
shapes = pytest.mark.parametrize(("classes", "bands"), [(2, 3), (5, 21)])


def problem(classes, bands):
    """Overlapping classes of unequal sizes in correlated bands of unequal units: values, codes and new pixels."""
    random = np.random.default_rng(bands)
    codes = np.repeat(np.arange(1, classes + 1), 45 + 20 * np.arange(classes))
    means, mixing = random.normal(size=(classes, bands)) * 2 / bands**0.5, np.eye(bands) + random.random((bands, bands))
    values, pixels = ((means[codes - 1] + random.normal(size=(len(codes), bands))) @ mixing + 30 for _ in range(2))
    units = random.uniform(0.9, 1.1, bands)
    return values * units, codes, pixels * units


def raw(values, codes, **options):
    return rs.fit(values, codes, calibrate=False, **options)


def within_deviations(values, codes):
    means = np.array([values[codes == code].mean(axis=0) for code in np.unique(codes)])
    return (
        np.minimum(((values - means[codes - 1]) ** 2).mean(axis=0) + values.var(axis=0) / 100, values.var(axis=0))
        ** 0.5
    )


@shapes
def test_linear(classes, bands):
    values, codes, pixels = problem(classes, bands)
    model, peer = raw(values, codes, method="linear", regularize="none"), LinearDiscriminantAnalysis(solver="lsqr")
    pooled = peer.fit(values, codes).covariance_ * len(codes) / (len(codes) - classes)
    scores = np.transpose([multivariate_normal(mean, pooled).logpdf(pixels) for mean in peer.means_])
    assert np.allclose(model.predict_proba(pixels), softmax(scores, axis=1), atol=1e-9)
    distances = cdist(pixels, peer.means_, "mahalanobis", VI=np.linalg.inv(pooled)) ** 2
    assert np.allclose(by_chunks(model.classifier.distances, pixels, classes), distances)

    *weights, constants = np.array([row[1:] for row in model.tables()[-1].rows])
    assert np.allclose(softmax(pixels @ weights + constants, axis=1), softmax(scores, axis=1), atol=1e-9)


def test_linear_rejects_the_share_asked_for_even_from_few_pixels():
    random, codes, lost = np.random.default_rng(0), np.repeat([1, 2], 15), []
    for _ in range(150):
        model = rs.fit(random.normal(size=(30, 10)) + 50 * codes[:, None], codes, method="linear", regularize="none")
        lost.append((model.predict(random.normal(size=(200, 10)) + 50, reject=0.05) == 255).mean())
    assert np.mean(lost) == pytest.approx(0.05, abs=0.012)


def test_linear_rejects_the_share_asked_for_of_a_wide_class_and_of_a_narrow_one():
    random, codes = np.random.default_rng(0), np.repeat([1, 2], 2000)
    training, fresh = random.normal(size=(2, 4000, 6)) * codes[:, None] ** 2 + 50 * codes[:, None]
    lost = rs.fit(training, codes, method="linear").predict(fresh, reject=0.01) == 255
    assert lost.reshape(2, -1).mean(axis=1) == pytest.approx([0.01, 0.01], abs=0.007)


@shapes
def test_minimum_distance(classes, bands):
    values, codes, pixels = problem(classes, bands)
    found = rs.fit(values, codes, method="min-distance").predict(pixels)
    assert np.array_equal(found, NearestCentroid().fit(values, codes).predict(pixels))


@shapes
def test_gaussian_naive_bayes(classes, bands):
    values, codes, pixels = problem(classes, bands)
    members = [values[codes == code] for code in np.unique(codes)]
    scores = np.transpose([norm(m.mean(axis=0), m.std(axis=0, ddof=1)).logpdf(pixels).sum(axis=1) for m in members])
    model = rs.fit(values, codes, method="naive-bayes", regularize="none")
    assert np.allclose(by_chunks(model.classifier.score, pixels, classes), scores)


@shapes
def test_histogram_naive_bayes(classes, bands):
    values, codes, pixels = problem(classes, bands)
    model = raw(values, codes, method="naive-bayes", density="histogram")

    def binned(rows):
        return np.transpose(
            [np.digitize(x, e, right=True) for x, e in zip(rows.T, model.classifier.edges, strict=True)]
        )

    expected = CategoricalNB().fit(binned(values), codes).predict_proba(binned(pixels))
    assert np.allclose(model.predict_proba(pixels, priors="sample"), expected)
    shares = np.bincount(binned(values)[:, 0], 1 / np.bincount(codes)[codes]) / classes
    assert np.allclose(shares, 1 / len(shares), atol=0.02)


def test_binary_with_spectra_a_flag_and_a_many_valued_layer():
    values, codes, pixels = problem(3, 4)
    random = np.random.default_rng(0)
    layers = np.column_stack([random.random(len(codes)) < codes / 4, 10 * (codes + random.integers(0, 4, len(codes)))])
    centre = values.mean(axis=0)
    values, pixels = np.hstack([values - centre, layers]), np.hstack([pixels - centre, layers[::-1]])
    samples = rs.Samples.from_arrays(values, codes)
    bands = (*(Band(name) for name in "abcde"), Band("soil", categorical=True))
    model = rs.fit(
        rs.Samples(values, samples.labels, samples.groups, samples.legend, bands), method="binary", calibrate=False
    )
    table = model.tables()[-1]

    def answers(rows):
        """To the questions as `info` words them."""
        named = dict(zip("abcde", rows.T, strict=False))
        asked = [row[0].split(" > ") for row in table.rows[:-3]]
        plain = [named[band] > (named[bar] if bar in named else float(bar)) for band, bar in asked]
        return np.transpose([*plain, *((rows[:, 5].astype(int) // 10 - 1) >> bit & 1 for bit in range(3))])

    peer = BernoulliNB().fit(answers(values), codes)
    assert {"e > 0.5", "b > a", "soil, bit 2"} <= {row[0] for row in table.rows}
    assert np.allclose([row[1:] for row in table.rows], np.exp(peer.feature_log_prob_).T)
    assert np.allclose(model.predict_proba(pixels, priors="sample"), peer.predict_proba(answers(pixels)))


@pytest.mark.parametrize(("classes", "bands", "k"), [(2, 1, 4), (9, 3, 70), (5, 21, 1), (3, 400, 10), (8, 40, 7)])
@pytest.mark.parametrize("worth", [0, np.inf], ids=["scan", "tree"])
def test_nearest_neighbours(classes, bands, k, worth, monkeypatch):
    monkeypatch.setattr("rsclassify.models.kd_tree._WORTH_A_TREE", worth)
    values, codes, pixels = problem(classes, bands)
    unit, shares = within_deviations(values, codes), np.bincount(codes)[1:] / len(codes)
    peer = KNeighborsClassifier(k + 1, weights=lambda d: (1 - (d / d[:, -1:]) ** 2) ** 2, algorithm="ball_tree")
    model = raw(values, codes, method="knn", neighbours=k)
    if bands > len(values):  # distances are measured within the span of the training pixels
        basis = np.linalg.svd((values - values.mean(axis=0)) / unit, full_matrices=False)[2][:-1]
        pixels = (pixels - values.mean(axis=0)) / unit @ basis.T @ basis * unit + values.mean(axis=0)
    expected = peer.fit(values / unit, codes).predict_proba(pixels / unit) / shares + 0.05 / k
    assert np.allclose(np.exp(by_chunks(model.classifier.score, pixels, classes)), expected, atol=1e-6)


def test_nearest_neighbours_count_every_pixel_that_has_the_same_values():
    values = np.repeat([1, 2, 1, 2], [100, 300, 300, 100])[:, None]
    model = raw(values, np.repeat([1, 2], 400), method="knn", neighbours=1)
    assert np.allclose(model.predict_proba([[1], [2]]), [[0.25, 0.75], [0.75, 0.25]], atol=0.02)


@shapes
def test_parzen(classes, bands):
    values, codes, pixels = problem(classes, bands)
    pixels[0] *= 40  # where every kernel underflows
    exponents = -(cdist(pixels, values, "seuclidean", V=(0.3 * within_deviations(values, codes)) ** 2) ** 2) / 2
    expected = [logsumexp(exponents[:, codes == c], axis=1, b=1 / (codes == c).sum()) for c in np.unique(codes)]
    found = by_chunks(raw(values, codes, method="parzen", bandwidth=0.3).classifier.score, pixels, classes)
    assert np.allclose(log_softmax(found, axis=1), log_softmax(expected, axis=0).T)


@pytest.mark.parametrize(("method", "setting"), [("knn", "neighbours"), ("parzen", "bandwidth")])
def test_validation_smooths_more_for_noisy_classes_than_for_intricate_ones(method, setting):
    random = np.random.default_rng(0)
    values = random.random((900, 2))
    noisy, intricate = values[:, 0] + random.normal(0, 0.4, 900) > 0.5, (values * 8).astype(int).sum(axis=1) % 2
    wide, narrow = (getattr(raw(values, c + 1, method=method).classifier, setting) for c in (noisy, intricate))
    assert wide >= 3 * narrow


@shapes
def test_spectral_angles(classes, bands):
    values, codes, pixels = problem(classes, bands)
    angles = spectral.spectral_angles(pixels[None], NearestCentroid().fit(values, codes).centroids_)[0]
    model, limit = rs.fit(values, codes, method="sam"), np.median(angles.min(axis=1)) + 1e-7
    assert np.allclose(by_chunks(model.classifier.score, pixels, classes), np.cos(angles), rtol=1e-12)
    expected = np.where(angles.min(axis=1) > limit, 255, angles.argmin(axis=1) + 1)
    assert np.array_equal(model.predict(pixels * 7, max_angle=limit), expected)


@pytest.mark.parametrize("brightness", [1e-22, 1, 1e22])
@pytest.mark.parametrize("bands", [3, 200])
def test_pixels_between_two_like_spectra_get_the_float64_label(bands, brightness):
    random = np.random.default_rng(bands)
    means = random.uniform(500, 5000, bands) * random.normal(1, 0.02, (5, bands))
    units = means / np.linalg.norm(means, axis=1, keepdims=True)
    one, other = random.permuted(np.tile(np.arange(5), (3000, 1)), axis=1).T[:2]
    lean = random.choice([-1, 1], (3000, 1)) * 10 ** random.uniform(-8, 0, (3000, 1))
    pixels = ((1 + lean) * units[one] + (1 - lean) * units[other]) * brightness
    model = rs.fit(means, np.arange(1, 6), method="sam")
    assert np.array_equal(model.predict(pixels), (pixels @ units.T).argmax(axis=1) + 1)


@shapes
def test_support_vectors(classes, bands):
    values, codes, pixels = problem(classes, bands)
    model, scale = raw(values, codes, method="svm"), StandardScaler().fit(values).transform
    cost = float(model.notes[0].split()[4])
    peer = SVC(C=cost, gamma=model.classifier.gamma, class_weight="balanced", decision_function_shape="ovo")
    margins = peer.fit(scale(values), codes).decision_function(scale(pixels)).reshape(len(pixels), -1)
    odds = np.zeros((len(pixels), classes, classes))
    odds[:, *np.triu_indices(classes, 1)] = 3 * (margins if classes > 2 else -margins)
    expected = -logsumexp(odds.transpose(0, 2, 1) - odds, axis=2)
    assert np.allclose(by_chunks(model.classifier.score, pixels, classes), expected, atol=0.02)
    assert (model.predict(pixels) == peer.predict(scale(pixels))).mean() > 0.93  # libsvm counts votes


@shapes
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_perceptron(classes, bands):
    values, codes, pixels = problem(classes, bands)
    scale = StandardScaler().fit(values).transform
    expected = make_network(len(values), 3).fit(scale(values).astype("float32"), codes).predict_proba(scale(pixels))
    assert np.allclose(
        raw(values, codes, method="mlp", seed=3).predict_proba(pixels, priors="sample"), expected, atol=1e-6
    )


@pytest.mark.parametrize(("classes", "bands", "step"), [(2, 3, 1e-9), (5, 21, 1e-9), (4, 2, 2)])
def test_forest(classes, bands, step):
    """With a coarse `step`, classes share values, and leaves are mixed."""
    values, codes, pixels = problem(classes, bands)
    values = (values / step).round() * step
    scale, shares = StandardScaler().fit(values).transform, np.bincount(codes)[1:] / len(codes)
    expected = RandomForestClassifier(random_state=3).fit(scale(values), codes).predict_proba(scale(pixels))
    found = by_chunks(raw(values, codes, method="random-forest", seed=3).classifier.score, pixels, classes)
    assert np.allclose(np.exp(found), expected / shares + 1e-3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "linear", "regularize": "none"}, "pooled covariance cannot be inverted: it is constant in band 2"),
        ({"method": "naive-bayes", "regularize": "none"}, "'1' is constant in band 2"),
        ({"method": "naive-bayes", "density": "histogram", "regularize": 0.5}, "no variances to shrink"),
        ({"method": "min-distance", "regularize": 0.5}, "nothing to shrink"),
        ({"method": "knn", "neighbours": 500}, "only 110 training pixels"),
        ({"method": "parzen", "bandwidth": 1e-30}, "at least"),
        ({"method": "sam", "library": "spectra.csv"}, "one or the other"),
    ],
)
def test_what_cannot_work_is_refused(options, words):
    values, codes, _ = problem(2, 3)
    with pytest.raises(rs.RsclassifyError, match=words):
        rs.fit(values * [1, 0, 1], codes, **options)


TEXTBOOK = {"regularize": "none", "priors": "sample"}
LEAST = {"knn": 89.5, "svm": 87, "mlp": 87, "random-forest": 87}


def statlog_accuracy(**options):
    training, test = (np.loadtxt(real_data(f"statlog/sat.{part}"), int) for part in ("trn", "tst"))
    return 100 * (rs.fit(training[:, :-1], training[:, -1], **options).predict(test[:, :-1]) == test[:, -1]).mean()


@pytest.mark.parametrize(("method", "published"), [("ml", 84.80), ("linear", 82.85)])
def test_statlog_textbook_figures(method, published):
    assert statlog_accuracy(method=method, **TEXTBOOK) == pytest.approx(published)


@pytest.mark.parametrize("method", ["linear", "min-distance", "naive-bayes", "binary", "parzen", "sam", *LEAST])
def test_statlog_with_default_settings(method):
    # Under equal priors tempering changes no label, and it would double the time.
    assert statlog_accuracy(method=method, calibrate=method == "sam") >= LEAST.get(method, 65)

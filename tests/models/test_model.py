import json

import numpy as np
import pytest

import rsclassify as rs
from tests.builders import refusal, run


@pytest.fixture
def saved(small, tmp_path):
    rs.train(small.image, small.training, tmp_path / "model.json", regularize="none")
    return tmp_path / "model.json"


def test_the_file_is_versioned_plain_data_at_full_precision(saved, small):
    plain = json.loads(saved.read_text())
    members = rs.sample(rs.open_scene(small.image), small.training).of_class(1)
    assert (plain["format"], plain["version"], plain["method"]) == ("rsclassify-model", 1, "ml")
    assert np.allclose(plain["classifier"]["covariances"][1], np.cov(members.T), rtol=1e-13, atol=0)
    assert rs.load_model(saved).json == saved.read_bytes()
    assert str(small.image.parent) not in saved.read_text()
    assert [entry["name"] for entry in run("info", saved)["classes"]] == ["crop", "forest", "water"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda plain: plain.update(version=99), "Upgrade"),
        (lambda plain: plain.pop("format"), "not a whole rsclassify model"),
        (lambda plain: plain.pop("classifier"), "classifier"),
        (lambda plain: plain["bands"].pop(), "each class and band"),
        (lambda plain: plain["classifier"]["means"].pop(), "a covariance for each mean"),
        (lambda plain: plain["classifier"]["covariances"][0][0].__setitem__(0, -1.0), "positive definite"),
        (lambda plain: plain["legend"].reverse(), "code order"),
    ],
)
def test_a_damaged_model_is_refused(damage, cause, saved, small):
    plain = json.loads(saved.read_text())
    damage(plain)
    saved.write_text(json.dumps(plain))
    assert cause in refusal("classify", small.image, "-m", saved, "-o", small.map)


def test_a_file_that_is_no_model_is_refused(saved, small):
    saved.write_bytes(saved.read_bytes()[:900])
    for path in (saved, small.image, small.training):
        assert "rsclassify train" in refusal("classify", small.image, "-m", path, "-o", small.map)


def test_info_tells_a_model_by_its_content(saved):
    assert run("info", saved.rename(saved.with_suffix("")))["method"] == "ml"
    saved.write_text('{"type": "Feature", "stac_version": "1.0.0"}')
    assert "no raster" in refusal("info", saved)


def test_predictions_keep_the_shape_and_mark_missing_spectra(saved, small):
    model, spectra = rs.load_model(saved), small.array.transpose(1, 2, 0).astype(float)
    spectra[0, 0, 1] = np.nan
    assert model.predict(spectra)[0, :2].tolist() == [0, 1] and model.predict(spectra[5, 50]) == 3
    assert np.isnan(model.predict_proba(spectra)).any(axis=2).sum() == 1
    assert model.predict(np.empty((0, 4))).shape == (0,) and model.predict_proba(np.empty((0, 4))).shape == (0, 3)
    with pytest.raises(rs.InputError, match="4 bands on the last axis"):
        model.predict(small.array)


def test_a_mistyped_keyword_is_named(small):
    with pytest.raises(rs.OptionError, match="Did you mean 'regularize'"):
        rs.map_scene(small.image, small.training, small.map, regularise="none")


def test_faulty_arrays_and_losses_are_named():
    values, labels = np.random.default_rng(0).normal(size=(40, 2)), [1, 2] * 20
    with pytest.raises(rs.InputError, match="one group a pixel"):
        rs.fit(values, labels, [1, 2, 3])
    with pytest.raises(rs.InputError, match="are None"):
        rs.fit(values, ["a", "b", None, "a"] * 10)
    with pytest.raises(rs.OptionError, match="by position"):
        rs.fit(values, labels).predict(values, loss={1: [0, 1], 2: [1, 0]})

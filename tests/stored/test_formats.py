"""Files of each released format, which every later release must read alike. Never remake them: add a folder.

A folder holds an image, a model of each kind with the labels and posteriors that it gave, and a map.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import rsclassify as rs
from rsclassify.models.classifier import KINDS
from tests.builders import read_raster

FOLDERS = sorted(path for path in Path(__file__).parent.iterdir() if path.name.isdigit())
MODELS = [path for folder in FOLDERS for path in sorted(folder.glob("model-*.json"))]


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_gives_the_same_map(path, tmp_path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    cover = rs.classify(
        path.with_name("image.tif"), path, tmp_path / "map.tif", posterior_dtype="float32", **expected["options"]
    )
    assert cover.read()[0].tolist() == expected["labels"]
    assert np.allclose(read_raster(cover.companion(cover.companions[0]))[0, 0], expected["first_band"], atol=2e-3)


def test_every_kind_of_classifier_is_among_them():
    kinds = {
        kind for path in MODELS for kind in KINDS if rs.load_model(path) and f'"kind":"{kind}"' in path.read_text()
    }
    assert kinds == set(KINDS)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_map_opens_whole(folder):
    cover = rs.open_map(folder / "map.tif")
    assert cover.legend.names == ["crop", "forest", "water"] and cover.settings["reject"] == 0.05
    assert cover.census.pixels == [(cover.read() == value).sum() for value in (1, 2, 3, cover.unclassified)]
    assert cover.footprints()[0].runs[:, 2].sum() == 72


def test_a_later_release_knows_the_model_of_a_stored_map(monkeypatch):
    monkeypatch.setattr("rsclassify.models.model.__version__", "99.0")
    model, cover = rs.load_model(FOLDERS[0] / "model-textbook.json"), rs.open_map(FOLDERS[0] / "map.tif")
    assert model.fingerprint == cover.fingerprint.partition("-")[0] == "2b5ba05b1519a6b7"

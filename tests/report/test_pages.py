import base64
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from skimage.io import imread

import rsclassify as rs
from rsclassify.colours import to_rgb
from rsclassify.report.previews import model_beside, preview
from tests.accuracy.builders import points_at, write_map
from tests.builders import read_raster, refusal, run, stripes, training_frame, write_raster

HOSTILE = ["<script>alert(1)</script>", '_$\\x$ "><img src=x>', "森林 & {{7*7}}"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)
        self.headings = re.findall("<h2>(.*?)</h2>", html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href") and not value.startswith("#")]

    def handle_data(self, data):
        self.text += data

    def check(self):
        """Self-contained, with the hostile names as text in the page and in its first drawing."""
        assert not self.tags & {"script", "link", "iframe"}
        assert all(source.startswith("data:image/svg+xml;base64,") for source in self.sources)
        drawn = [ElementTree.fromstring(base64.b64decode(source.split(",")[1])) for source in self.sources]
        assert all(name in self.text and name in "".join(drawn[0].itertext()) for name in HOSTILE)


@pytest.fixture
def assessment(small):
    cover = rs.map_scene(small.image, training_frame(HOSTILE), small.map)
    frame = rs.design(cover, count=60).to_frame()
    frame.assign(**{"class": frame.strat_name.where(frame.point > 1)}).to_file(points := small.map.with_name("p.gpkg"))
    return rs.assess(cover, points)


def test_an_inspection_report(small, tmp_path):
    training_frame(HOSTILE).to_file(training := tmp_path / "hostile.gpkg")
    settings = dict(matplotlib.rcParams)
    found = run(
        "inspect", small.image, "-t", training, "-o", report := tmp_path / "report.html", "--csv", tmp_path / "t.csv"
    )
    page = Page(report.read_text("utf-8"))
    page.check()
    assert {"Scene and map", "Signatures", "Separability", "Cross-validation", "Confidence", "Settings"} < {
        *page.headings
    }
    assert found["written"]["suspects"] == str(tmp_path / "report_suspects.gpkg")
    assert dict(matplotlib.rcParams) == settings
    assert "--overwrite" in refusal("inspect", small.image, "-t", training, "-o", report)


def test_an_assessment_report_opens_in_a_browser(assessment, tmp_path):
    report = rs.write_report(assessment, tmp_path / "report.html")
    page = Page(report.read_text("utf-8"))
    page.check()
    assert page.headings == ["Map", "Areas", "Accuracy", "Error matrix", "Confidence", "Signatures", "Settings"]
    assert "p.gpkg: skipped" in page.text and str(tmp_path) not in page.text
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-sync"]
    flags += ["disable-component-update", f"user-data-dir={tmp_path / 'profile'}", "window-size=1060,1000"]
    flags += [f"screenshot={tmp_path / 'shot.png'}", *["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)]
    subprocess.run(
        [browser, *(f"--{flag}" for flag in flags), report.as_uri()], check=True, capture_output=True, timeout=120
    )
    shot = imread(tmp_path / "shot.png")[..., :3].astype(int)
    for entry in assessment.cover.legend:
        assert (abs(shot - to_rgb(entry.colour)).max(axis=2) < 3).sum() > 20_000, "the map is not on the first screen"


def test_only_the_scene_that_was_mapped_is_found(assessment, small):
    view = preview(assessment)
    assert np.array_equal(view.composite[..., 0], small.array[3]) and np.array_equal(
        view.labels + 1, read_raster(small.map)
    )
    assert np.allclose(view.confidence, read_raster(small.map.with_name("map_posterior.tif")).max(axis=0) / 1e4)
    write_raster(small.image, stripes(seed=1)[0], compress="deflate")
    assert preview(assessment).composite is None
    assert preview(assessment, small.image).composite is not None
    assert len(rs.plot_scatter(assessment).axes[0].lines) == 3, "the model beside the map gives the ellipses"


def test_the_scene_is_found_without_its_mask_and_another_maps_model_is_passed_over(small, tmp_path):
    rs.map_scene(small.image, small.training, small.map)
    mask = write_raster(tmp_path / "elsewhere/mask.tif", small.truth)
    model = rs.train(small.image, small.training, method="linear", bands="1-3")
    cover = rs.classify(small.image, model, small.map, mask=mask, invert_mask=True, aoi=mask, overwrite=True)
    assert model_beside(cover) is None
    assert preview(rs.assess(cover, mask)).composite is not None


def test_a_large_foreign_map_is_thinned(tmp_path):
    array = np.random.default_rng(0).integers(1, 4, (700, 2100), "uint8")
    result = rs.assess(write_map(tmp_path / "map.tif", array, tiled=True), points_at([0, 1], [0, 0], [1, 2]))
    assert np.array_equal(preview(result).labels + 1, array[::3, ::3])
    assert Page(rs.write_report(result, tmp_path / "report.html").read_text("utf-8")).headings == [
        "Map",
        "Areas",
        "Accuracy",
        "Error matrix",
        "Settings",
    ]
    with pytest.raises(rs.InputError, match="no posteriors"):
        rs.plot_confidence(result)


def test_figures_show_the_numbers_and_display_in_jupyter(small):
    found = rs.inspect(small.image, small.training)
    means = [found.samples.of_class(k).mean(axis=0) for k in range(3)]
    assert np.allclose([line.get_ydata() for line in rs.plot_signatures(found).axes[0].lines], means)
    ellipse, values = rs.plot_scatter(found, [2, 4]).axes[0].lines[0].get_xydata(), found.samples.of_class(0)[:, [1, 3]]
    offsets = ellipse - values.mean(axis=0)
    assert np.allclose((offsets @ np.linalg.inv(np.cov(values.T)) * offsets).sum(axis=1), 5.991, rtol=0.01)
    assert rs.plot_matrix(found)._repr_png_().startswith(b"\x89PNG")
    assert "<table>" in found._repr_html_()

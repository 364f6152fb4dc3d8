"""The built zip in real QGIS, whose PYTHONHOME, PROJ and GDAL variables are all set."""

import json
import zipfile
from pathlib import Path
from types import SimpleNamespace

import geopandas
import numpy as np
import pytest

import rsclassify as rs
from rsclassify.cli.main import cli
from tests.builders import cells, read_raster, refusal, run, stripes, training_frame, write_raster
from tests.gis.installations import QGIS, Qgis


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs") / "-ä $x 'y'"
    array, truth = stripes(noise=700)
    image, training = write_raster(folder / "image.tif", array), folder / "training.gpkg"
    training_frame().to_file(training)
    reference = training_frame(field="truth")
    reference.set_geometry(reference.translate(0, -110)).to_file(folder / "reference.shp")
    run("map", image, "-t", training, "-o", folder / "map.tif")
    run("qgis-plugin", "-o", folder / "plugin.zip")
    large = write_raster(folder / "large.tif", np.tile(array, (1, 60, 50)), tiled=True)
    return SimpleNamespace(folder=folder, image=image, training=training, truth=truth, large=large)


@pytest.fixture(scope="module", params=QGIS)
def qgis(request, inputs, tmp_path_factory):
    installed = Qgis(request.param, tmp_path_factory.mktemp("qgis"))
    with zipfile.ZipFile(inputs.folder / "plugin.zip") as archive:
        archive.extractall(installed.plugins)
    return installed


@pytest.fixture(scope="module")
def process(qgis):
    """Runs an algorithm through qgis_process."""
    try:
        qgis.process("plugins", "enable", "rsclassify_qgis")
    except AssertionError as error:
        if "--noversioncheck not known" not in str(error):
            raise
        pytest.skip("Debian's launcher of qgis_process adds an option that the program refuses")

    def process(name, **parameters):
        printed = qgis.process(
            "run", f"rsclassify:{name}", "--json", "--", *(f"{k}={v}" for k, v in parameters.items())
        )
        return json.loads(printed[printed.index("{") :])["results"]

    return process


def assert_same_pixels(ours, theirs):
    np.testing.assert_array_equal(read_raster(ours), read_raster(theirs), strict=True)


def test_map(process, inputs, tmp_path):
    box = ",".join(f"{edge:.0f}" for edge in cells(2, 2, 58, 44).bounds)
    west, south, east, north = box.split(",")
    options = [
        "--method",
        "linear",
        "--bands",
        "1,3-4",
        "--min-posterior",
        0.7,
        "--smooth",
        "--no-calibrate",
        "--aoi",
        box,
    ]
    run("map", inputs.image, "-t", inputs.training, "-o", tmp_path / "cli.tif", *options)
    settings = {"METHOD": "linear", "BANDS": "1,3-4", "MIN_POSTERIOR": 0.7, "SMOOTH": "true", "NO_CALIBRATE": "true"}
    settings["EXTENT"] = f"{west},{east},{south},{north} [EPSG:32618]"
    (tmp_path / "map.tif").write_text("chosen, and so replaced")
    results = process("map", IMAGE=inputs.image, TRAINING=inputs.training, OUTPUT=tmp_path / "map.tif", **settings)
    assert_same_pixels(results["OUTPUT"], tmp_path / "cli.tif")
    assert_same_pixels(results["POSTERIOR"], tmp_path / "cli_posterior.tif")
    assert rs.load_model(results["MODEL"]).method == "linear"


def test_train(process, inputs, tmp_path):
    results = process("train", IMAGE=inputs.image, TRAINING=inputs.training, FIELD="class", OUTPUT=tmp_path / "m.json")
    run("classify", inputs.image, "-m", results["OUTPUT"], "-o", tmp_path / "map.tif")
    assert_same_pixels(tmp_path / "map_posterior.tif", inputs.folder / "map_posterior.tif")


def test_classify(process, inputs, tmp_path):
    model, mask = inputs.folder / "map_model.json", inputs.folder / "reference.shp"
    run("classify", inputs.image, "-m", model, "-o", tmp_path / "cli.tif", "--mask", mask, "--randomize", "--seed", 7)
    settings = {"MODEL": model, "MASK": mask, "RANDOMIZE": "true", "SEED": 7}
    results = process("classify", IMAGE=inputs.image, OUTPUT=tmp_path / "map.tif", **settings)
    assert_same_pixels(results["OUTPUT"], tmp_path / "cli.tif")


def test_inspect(process, inputs, tmp_path):
    areas = training_frame()
    areas.loc[6] = ["crop", cells(44, 17, 50, 23)]
    areas.set_crs(training_frame().crs).to_file(tmp_path / "areas.gpkg")
    run(
        "inspect",
        inputs.image,
        "-t",
        tmp_path / "areas.gpkg",
        "--csv",
        tmp_path / "cli.csv",
        "--suspects",
        tmp_path / "cli.gpkg",
    )
    outputs = {"OUTPUT": tmp_path / "report.html", "CSV": tmp_path / "ours.csv", "SUSPECTS": tmp_path / "ours.gpkg"}
    results = process("inspect", IMAGE=inputs.image, TRAINING=tmp_path / "areas.gpkg", **outputs)
    assert results == {name: str(path) for name, path in outputs.items()}
    assert (tmp_path / "ours.csv").read_text() == (tmp_path / "cli.csv").read_text()
    suspects = geopandas.read_file(tmp_path / "ours.gpkg")
    assert len(suspects) and suspects.equals(geopandas.read_file(tmp_path / "cli.gpkg"))
    assert "forest" in (tmp_path / "report.html").read_text()


def test_assess(process, inputs, tmp_path):
    cover, reference = inputs.folder / "map.tif", inputs.folder / "reference.shp"
    expected = run("assess", cover, "-r", reference)
    results = process("assess", MAP=cover, REFERENCE=reference, IMAGE=inputs.image, OUTPUT=tmp_path / "report.html")
    assert 0.5 < results["OVERALL_ACCURACY"] == expected["overall_accuracy"] < 1
    assert results["KAPPA"] == expected["kappa"]
    assert "forest" in (tmp_path / "report.html").read_text()


def test_unmix(process, inputs, tmp_path):
    run("unmix", inputs.image, "-t", inputs.training, "-o", tmp_path / "cli.tif")
    results = process("unmix", IMAGE=inputs.image, TRAINING=inputs.training, OUTPUT=tmp_path / "fractions.tif")
    assert_same_pixels(results["OUTPUT"], tmp_path / "cli.tif")


@pytest.fixture(scope="module")
def session(qgis, inputs):
    write_raster(qgis.home / "truth.tif", inputs.truth)
    write_raster(qgis.home / "dem.tif", np.random.default_rng(0).random(inputs.truth.shape, "float32"))
    return qgis.script("use_plugin", image=inputs.image, training=inputs.training, large=inputs.large, folder=qgis.home)


def test_a_selection_in_a_scratch_layer_is_mapped_and_loaded_in_its_colours(session):
    found = session["selection"]
    assert found["symbols"] == [["crop", "#102030"], ["water", "#405060"]]
    ramp = ["singlebandpseudocolor", False]
    assert found["layers"] == {"Land cover": ["paletted", True], "Posteriors": ramp, "Confidence": ramp}
    assert "Classifying" in found["stages"] and found["percent"] == 100


def test_filters_and_unsaved_edits_count_and_warnings_name_the_layer_and_its_ids(qgis, session):
    model = rs.load_model(qgis.home / "edited.json")
    assert model.legend.names == ["crop", "forest", "new", "water"]
    assert model.counts[0] == 100
    assert [band.origin for band in model.bands] == ["image"] * 4 + ["dem"]
    assert (
        f"layer 'my areas': repaired 1 invalid feature: id {session['edits']['id']}." in session["edits"]["warnings"][0]
    )


def test_algorithms_join_in_a_processing_model(session, inputs, tmp_path):
    steps = session["chain"]
    run("map", inputs.image, "-t", inputs.training, "--method", "linear", "-o", tmp_path / "cli.tif")
    assert_same_pixels(steps["classify"]["OUTPUT"], tmp_path / "cli.tif")
    assert Path(steps["inspect"]["OUTPUT"]).read_text().count("forest")
    run("unmix", inputs.image, "-m", steps["train"]["OUTPUT"], "-o", tmp_path / "fractions.tif")
    assert_same_pixels(steps["unmix"]["OUTPUT"], tmp_path / "fractions.tif")
    assert "POSTERIOR" not in steps["classify"]
    assert 0.5 < steps["assess"]["OVERALL_ACCURACY"] < 1


def test_cancelling_leaves_no_file(qgis, session):
    assert session["cancelled"] == "Cancelled."
    assert not list((qgis.home / "cancelled").iterdir())


def test_mistakes_name_their_cure_and_text_stays_text(session):
    assert "'--help $(echo x); y, z' is not a class" in session["text"]
    assert "is an input" in session["input"]
    assert "Training areas" in session["unchosen"]
    assert "gone" in session["missing"] and "Settings > Options > Processing" in session["missing"]


def test_every_option_of_a_command_is_a_parameter(session):
    settled_by_qgis = {"layer", "layers-as-classes", "encoding", "json", "quiet"}
    assert set(session["parameters"]) == {"map", "train", "classify", "inspect", "assess", "unmix"}
    for name, parameters in session["parameters"].items():
        flags = {
            flag[2:] for param in cli.get_command(None, name).params for flag in param.opts if flag.startswith("--")
        }
        assert {flag.upper().replace("-", "_") for flag in flags - settled_by_qgis} <= set(parameters)


def test_the_zip_is_not_replaced_without_leave(inputs):
    assert "--overwrite" in refusal("qgis-plugin", "-o", inputs.folder / "plugin.zip")
    assert ".zip" in refusal("qgis-plugin", "-o", inputs.folder / "plugin.tar")

import itertools
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio.env import get_gdal_config
from threadpoolctl import threadpool_info

import rsclassify as rs
from rsclassify.geo.geotiffs import Content, create_frame
from tests.builders import (
    CRS,
    ROOT,
    SENTINEL2,
    TRANSFORM,
    read_raster,
    refusal,
    run,
    spawn,
    stripes,
    training_frame,
    write_raster,
)

LAYOUTS = [{}, {"tiled": True, "blockxsize": 32, "blockysize": 48}, {"interleave": "band", "blockysize": 7}]


def everything(cover):
    return [read_raster(path) for path in (cover.path, *map(cover.companion, cover.companions))]


@pytest.mark.parametrize("seed", range(8))
def test_any_window_size_worker_count_and_layout_give_the_same_pixels(seed, tmp_path):
    random = np.random.default_rng(seed)
    bands, rows, columns = int(random.choice([1, 3, 7, 40])), *map(int, random.integers(50, 170, 2))
    array, truth = stripes(bands, rows, columns, classes=4, noise=900, seed=seed)
    array[random.integers(bands), random.random((rows, columns)) < random.choice([0, 0.02, 0.6])] = 0
    labels = write_raster(tmp_path / "labels.tif", truth * (random.random(truth.shape) < 0.4).astype("uint8"))
    options = {"posterior_dtype": "float32", "confidence": True, "randomize": seed % 2 == 1, "reject": 0.05}
    results = []
    for n, (layout, memory, workers) in enumerate(zip(LAYOUTS, [None, 0.01, 0.7], [1, 3, 2], strict=True)):
        image = write_raster(tmp_path / f"{n}/image.tif", array, nodata=0, **layout)
        cover = rs.map_scene(image, labels, tmp_path / f"{n}.tif", memory=memory, workers=workers, **options)
        results.append([*everything(cover), cover.census.pixels])
    for first, *others in zip(*results, strict=True):
        assert all(np.array_equal(first, other, equal_nan=True) for other in others)


def test_every_front_end_gives_the_same_map(small, tmp_path):
    run("map", small.image, "-t", small.training, "-o", small.map)
    run("train", small.image, "-t", small.training, "-o", tmp_path / "model.json")
    run("classify", small.image, "-m", tmp_path / "model.json", "-o", tmp_path / "second.tif")
    scene = rs.open_scene(small.image)
    model = rs.fit(rs.sample(scene, small.training, field="class"))
    maps = [read_raster(small.map), read_raster(tmp_path / "second.tif"), model.predict(small.array.transpose(1, 2, 0))]
    maps.append(rs.classify(scene, model, tmp_path / "third.tif").read())
    assert all(np.array_equal(labels, small.truth) for labels in maps)
    assert (tmp_path / "model.json").read_bytes() == (tmp_path / "map_model.json").read_bytes()


def test_the_outputs_describe_themselves(small):
    cover = rs.map_scene(small.image, small.training, small.map)
    with rasterio.open(small.map) as labels, rasterio.open(cover.companion("posterior")) as posteriors:
        assert (labels.crs, labels.transform, labels.dtypes, labels.nodata) == (CRS, TRANSFORM, ("uint8",), 0)
        assert labels.profile["tiled"] or labels.block_shapes[0][1] >= labels.width
        assert labels.profile["compress"] == "deflate"
        forest, water = labels.colormap(1)[2], labels.colormap(1)[3]
        assert (np.argmax(forest[:3]), np.argmax(water[:3])) == (1, 2)
        assert posteriors.descriptions == ("crop", "forest", "water")
        assert (posteriors.dtypes[0], posteriors.scales[0], posteriors.nodata) == ("uint16", 1e-4, 65535)
        assert abs(posteriors.read().sum(axis=0).astype(int) - 10000).max() <= 2
        assert labels.tags()["RSCLASSIFY_VERSION"] == rs.__version__
    assert rs.open_map(small.map) == cover
    assert cover.census.hectares == [9.6, 9.6, 9.6, 0]
    assert "forest" in str(cover)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_stored_posteriors_are_the_nearest_step(dtype, small):
    array, _ = stripes(noise=900)
    cover = rs.map_scene(write_raster(small.image, array), small.training, small.map, posterior_dtype=dtype)
    expected = rs.load_model(small.map.with_name("map_model.json")).predict_proba(array.transpose(1, 2, 0))
    with rasterio.open(cover.companion("posterior")) as dataset:
        step = 0 if dtype == "float32" else dataset.scales[0]
        assert abs(dataset.read().transpose(1, 2, 0) * dataset.scales[0] - expected).max() <= step / 2 + 1e-5


def test_class_names_stay_text(small):
    names = ['=1+1, "a"', "<b>&amp;</b>", "水田 forêt"]
    cover = rs.map_scene(small.image, training_frame(names), small.map)
    style, table = (ElementTree.parse(small.map.with_name(name)) for name in ("map.qml", "map.tif.aux.xml"))
    assert [entry.get("label") for entry in style.iter("paletteEntry")] == sorted(names)
    assert [row[1].text for row in table.iter("Row")] == sorted(names)
    assert rs.open_map(small.map).legend.names == sorted(names)
    with rasterio.open(cover.companion("posterior")) as dataset:
        assert list(dataset.descriptions) == sorted(names)
    assert "<b>" not in cover._repr_html_()
    assert '"\'=1+1, ""a"""' in cover.tables()[0].to_csv()


def test_a_cog_has_overviews_that_invent_no_class(small):
    array, truth = stripes(rows=1100, columns=60)
    labels = write_raster(small.image.with_name("labels.tif"), truth * 50)
    rs.map_scene(write_raster(small.image, array), labels, small.map, cog=True)
    with rasterio.open(small.map) as dataset, rasterio.open(small.map, overview_level=0) as overview:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert set(np.unique(overview.read())) == {50, 100, 150}
    assert rs.open_map(small.map).footprints()[0].runs[:, 2].sum() == truth.size


@pytest.mark.parametrize("cog", [False, True])
def test_a_crs_that_geotiff_cannot_hold_is_kept(cog, tmp_path):
    array, truth = stripes(3, 40, 40)
    crs = rasterio.CRS.from_proj4("+proj=eqearth +lon_0=7 +datum=WGS84")
    image, labels = (write_raster(tmp_path / f"{n}.tif", a, crs=crs) for n, a in enumerate((array, truth)))
    cover = rs.map_scene(image, labels, tmp_path / "map.tif", cog=cog)
    for path in (cover.path, cover.companion("posterior")):
        with rasterio.open(path) as dataset:
            assert dataset.crs == crs
    assert "GDALRasterAttributeTable" in (tmp_path / "map.tif.aux.xml").read_text()


def test_an_output_that_could_pass_four_gigabytes_is_a_bigtiff(tmp_path):
    content = Content(tuple("abcdefghijkl"), "uint16", 65535)
    for side, magic in ((1000, 42), (14000, 43)):
        grid = rs.open_scene(SENTINEL2 / "scene.tif").grid.crop(rasterio.windows.Window(0, 0, side, side))
        create_frame(tmp_path / f"{side}.tif", grid, content, (512, 512))
        assert (tmp_path / f"{side}.tif").read_bytes()[2] == magic


@pytest.mark.parametrize("existing", ["map.tif", "map_posterior.tif", "map_model.json", "map.qml"])
def test_an_existing_output_is_refused_before_any_work(existing, small):
    small.map.with_name(existing).write_text("mine")
    said = refusal("map", small.image, "-t", "missing.gpkg", "-o", small.map)
    assert existing in said and "--overwrite" in said
    assert small.map.with_name(existing).read_text() == "mine"


def test_an_input_is_never_overwritten(small, tmp_path):
    (tmp_path / "link.tif").symlink_to(small.image)
    for output in (small.image, tmp_path / "link.tif"):
        assert "is an input" in refusal("map", small.image, "-t", small.training, "-o", output, "--overwrite")
    assert "is an input" in refusal("train", small.image, "-t", small.training, "-o", small.training, "--overwrite")
    cover = rs.map_scene(small.image, small.training, small.map)
    again = ["classify", small.image, "-m", tmp_path / "map_model.json", "-o", small.map, "--overwrite"]
    for extra in ([], ["--no-posteriors"]):
        assert "is an input" in refusal(*again, "--priors", cover.companion("posterior"), *extra)
    run(*again)
    assert np.array_equal(read_raster(small.image), small.array) and rs.load_model(tmp_path / "map_model.json")


def test_overwriting_leaves_nothing_that_described_the_old_map(small, tmp_path):
    rs.map_scene(small.image, small.training, small.map, confidence=True)
    for name in ("map.tif.ovr", "map.tif.msk", "map_posterior.tif.aux.xml"):
        (tmp_path / name).write_text("old")
    write_raster(tmp_path / "map_risk.tif", small.truth)
    rs.map_scene(small.image, training_frame(["a", "b", "c"]), small.map, overwrite=True, posteriors=False)
    left = {path.name for path in tmp_path.iterdir()} - {"image.tif", "training.gpkg"}
    assert left == {"map.tif", "map.tif.aux.xml", "map.qml", "map_model.json", "map_risk.tif"}
    assert "forest" not in (tmp_path / "map.tif.aux.xml").read_text() + (tmp_path / "map.qml").read_text()


def test_a_landsat_metadata_file_survives_beside_the_output(small, tmp_path):
    product = "LC08_L2SP_098084_20210503_20210508_02_T1"
    (tmp_path / f"{product}_MTL.txt").write_text(
        "GROUP = LANDSAT_METADATA_FILE\nEND_GROUP = LANDSAT_METADATA_FILE\nEND\n"
    )
    for _ in range(2):
        rs.map_scene(small.image, small.training, tmp_path / f"{product}_bayes.tif", overwrite=True)
    assert (tmp_path / f"{product}_MTL.txt").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("room", [lambda size: 100, lambda size: size // 2, lambda size: size - 200])
def test_a_full_disk_keeps_the_earlier_output(room, tmp_path, monkeypatch):
    """It fills up in the header, among the tiles, or in the tags."""
    import resource

    job = ["map", SENTINEL2 / "scene.tif", "-t", SENTINEL2 / "training.geojson", "-o", tmp_path / "map.tif"]
    run(*job, "--regularize", "none")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python would leave cut files in its cache
    limit = room(len(before["map_posterior.tif"]))
    options = "--regularize", "none", "--overwrite"
    process = spawn(*job, *options, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    said = process.communicate()[1]
    assert process.returncode == 1 and "free space" in said and "Traceback" not in said
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_run_leaves_no_output(stop, tmp_path):
    job = ["map", SENTINEL2 / "scene.tif", "-t", SENTINEL2 / "training.geojson", "-o", tmp_path / "map.tif"]
    slowly = "--regularize", "none", "--resolution", 1
    process = spawn(*job, *slowly, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while process.poll() is None and not list(tmp_path.glob(".*/*/*/map.tif")):
        time.sleep(0.01)
    process.send_signal(getattr(signal, stop))
    assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode != 0
    assert not list(tmp_path.glob("map*"))
    if stop == "SIGKILL":
        run(*job, "--regularize", "none")
    assert not list(tmp_path.glob(".*"))


def test_an_error_cancels_the_rest_and_ends_the_threads(small):
    model = rs.train(small.image, small.training)
    calls = itertools.count(1)

    def progress(stage, done, total):
        if next(calls) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rs.classify(small.image, model, small.map, progress, memory=0.01)
    assert not list(small.map.parent.glob("*map*"))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("rsclassify")]


def blas_threads():
    return {library["filepath"]: library["num_threads"] for library in threadpool_info()}


def test_the_library_prints_nothing_and_leaves_global_settings_alone(small, tmp_path, capfd):
    model = rs.train(small.image, small.training)
    rs.classify(small.image, model, small.map)
    before = get_gdal_config("GDAL_CACHEMAX"), blas_threads()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda n: rs.classify(small.image, model, tmp_path / f"{n}.tif"), range(6)))
    assert (get_gdal_config("GDAL_CACHEMAX"), blas_threads()) == before
    assert capfd.readouterr() == ("", "")


def loaded_by(*arguments):
    script = "import sys; from rsclassify.cli.main import cli; cli(standalone_mode=False); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def test_heavy_libraries_load_only_where_needed(small, tmp_path):
    assert "numpy" not in loaded_by("--help")
    rs.train(small.image, small.training, tmp_path / "model.json")
    arguments = "classify", small.image, "-m", tmp_path / "model.json", "-o", small.map, "--overwrite"
    loaded_by(*arguments)  # compiles what it needs
    loaded = loaded_by(*arguments)
    assert "rasterio" in loaded and not loaded & {"numba", "pandas", "geopandas", "matplotlib", "sklearn"}


@pytest.mark.parametrize("options", [{}, {"select": 2}, {"bands": "4-6"}])
def test_dates_within_one_file_keep_apart_though_their_bands_share_names(tmp_path, options):
    telling, truth = stripes(3)
    image = np.concatenate([stripes(3, classes=1)[0], telling])
    scene = write_raster(tmp_path / "dates.tif", image, ["B2", "B3", "B4"] * 2)
    model = rs.train(scene, training_frame(), **options)
    assert (rs.classify(scene, model, tmp_path / "map.tif").read() == truth).all()


def test_a_scale_spares_the_layer_that_the_model_takes_as_categories(tmp_path):
    truth = stripes()[1]
    files = write_raster(tmp_path / "scene.tif", stripes(classes=1)[0]), write_raster(tmp_path / "geology.tif", truth)
    model = rs.train(files, training_frame(), categorical="geology", scale=1e-4)
    assert (rs.classify(files, model, tmp_path / "map.tif", scale=1e-4).read() == truth).all()


def test_files_behind_a_vrt_of_labels_or_priors_are_never_overwritten(tmp_path):
    image, truth = stripes()
    scene, labels = write_raster(tmp_path / "scene.tif", image), write_raster(tmp_path / "labels.tif", truth)
    cover = rs.map_scene(scene, labels, tmp_path / "map.tif")
    for source, name in ((labels, "labels.vrt"), (cover.companion("posterior"), "priors.vrt")):
        rasterio.shutil.copy(source, tmp_path / name, driver="VRT")
    with pytest.raises(rs.OutputError, match="is an input"):
        rs.map_scene(scene, tmp_path / "labels.vrt", labels, overwrite=True)
    with pytest.raises(rs.OutputError, match="is an input"):
        rs.classify(scene, tmp_path / "map_model.json", cover.path, priors=tmp_path / "priors.vrt", overwrite=True)

import csv
import json
import operator
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
from click.testing import CliRunner

import rsclassify as rs
from rsclassify.batches import local
from rsclassify.batches.processes import Processes
from rsclassify.cli.main import cli
from rsclassify.geo.sources import find_sources
from rsclassify.staging import staged
from tests.builders import read_raster, real_data, refusal, run, spawn, stripes, write_raster
from tests.clusters import wait_until


def statuses(result):
    return {scene.name: scene.status for scene in result.scenes}


@pytest.mark.parametrize(("large", "workers"), [(1 << 26, 2), (0, 2), (0, 16)])
def test_a_batch_writes_what_classify_does(site, monkeypatch, large, workers):
    monkeypatch.setattr(local, "_LARGE", large)
    scenes = [site.scene(f"in/{name}.tif") for name in "abc"]
    options = ["-m", site.model, "--smooth", "--confidence", "--reject", 0.05, "--posterior-dtype", "uint8"]
    assert run("batch", *scenes, *options, "--workers", workers, "-o", site.out)["done"] == 3
    for scene in scenes:
        run("classify", scene, *options, "-o", site.root / "single" / scene.name)
    assert site.contents() == site.contents("single")


def test_bad_scenes_stop_nothing_and_the_summaries_tell_all(site):
    image = stripes(noise=500)[0]
    quality = np.full((1, 48, 60), 4, "uint16")
    quality[:, :12] = 9
    names = ["B02", "B03", "B04", "B8A"]
    write_raster(site.root / "in/=cloudy.tif", np.concatenate([image, quality]), [*names, "SCL"])
    write_raster(site.root / "in/few.tif", image[:2], names[:2])
    write_raster(site.root / "in/hazy.tif", image + np.array([3000, 0, 3000, 0], "uint16")[:, None, None], names)
    write_raster(site.root / "in/units.tif", image / 1e4, names)
    cut = site.scene("in/cut.tif", 300, 300)
    cut.write_bytes(cut.read_bytes()[:400_000])
    (site.root / "in/text.tif").write_text("no raster")
    scenes = [*sorted((site.root / "in").iterdir()), site.root / "gone.tif"]
    result = CliRunner().invoke(cli, list(map(str, ["batch", *scenes, "-m", site.model, "-o", site.out, "-q"])))
    bad = ["cut", "few", "text", "units", "gone"]
    assert result.exit_code == 1 and all(f"{name} failed" in result.stderr for name in bad)
    assert {name.partition("_")[0].partition(".")[0] for name in site.contents()} == {"=cloudy", "hazy"}
    records = {entry["scene"]: entry for entry in json.loads((site.out / "summary.json").read_text())["scenes"]}
    assert [name for name, entry in records.items() if entry["status"] == "failed" and entry["error"]] == bad
    cloudy, counts = records["=cloudy"], np.bincount(read_raster(site.out / "=cloudy.tif").ravel())
    assert cloudy["cloud_share"] == 0.25 and cloudy["seconds"] > 0
    assert list(cloudy["hectares"].values()) == pytest.approx([*counts[1:] / 100, 0])
    assert records["hazy"]["poor_fit"] and not cloudy["poor_fit"]
    rows = list(csv.DictReader((site.out / "summary.csv").read_text().splitlines()))
    assert rows[0]["scene"] == "'=cloudy" and float(rows[0]["forest (ha)"]) == counts[2] / 100
    assert [row["status"] for row in rows] == [entry["status"] for entry in records.values()]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--loss", "none.csv"], "none.csv"),
        (["--mask", "none.gpkg"], "none.gpkg"),
        (["--aoi", "none.gpkg"], "none.gpkg"),
        (["--aoi", "1,2,3"], "not a box"),
        (["--prior-mix", 0.3], "raster of priors"),
        (["--smooth", "--majority"], "cannot be combined"),
        (["--tile-size", 64], "--scheduler"),
    ],
)
def test_a_mistaken_option_is_refused_before_any_work(site, options, said):
    assert said in refusal("batch", site.scene("a.tif"), "-m", site.model, "-o", site.out, *options)
    assert not site.out.exists()


def test_only_what_is_finished_and_current_is_skipped(site):
    names = ["kept", "changed", "bare", "cut", "styleless", "mixed", "style", "table"]
    scenes = [site.scene(f"{name}.tif") for name in names]
    site.batch(scenes)
    site.batch(scenes, "other", randomize=True)
    site.scene("changed.tif")
    (site.out / "bare_posterior.tif").unlink()
    (site.out / "cut_posterior.tif").write_bytes((site.out / "cut_posterior.tif").read_bytes()[:3000])
    (site.out / "styleless.tif.aux.xml").unlink()
    for path in (site.out / "style.qml", site.out / "table.tif.aux.xml"):
        path.write_bytes(path.read_bytes()[:-20])
    shutil.copy(site.root / "other/mixed_posterior.tif", site.out)
    result = site.batch(scenes)
    assert statuses(result) == dict.fromkeys(names, "done") | {"kept": "skipped"}
    fresh = site.batch(scenes, "fresh")
    assert site.contents() == site.contents("fresh") and result.scenes[0].census == fresh.scenes[0].census


def test_another_model_or_setting_replaces_the_scenes_own_outputs(site, small):
    scene, priors = site.scene("a.tif"), site.root / "priors.csv"
    priors.write_text("crop,1\nforest,1\nwater,2")
    for options in ({"confidence": True}, {}, {"cog": True}, {"priors": priors}, {"posteriors": False}):
        assert [statuses(site.batch(scene, **options))["a"] for _ in range(2)] == ["done", "skipped"]
    assert set(site.contents()) == {"a.tif", "a.qml", "a.tif.aux.xml"}
    site.batch(scene, priors=priors)
    priors.write_text("crop,1\nforest,1\nwater,3")
    assert statuses(site.batch(scene, priors=priors)) == {"a": "done"}
    assert statuses(site.batch(scene, priors=priors, workers=1, memory=64)) == {"a": "skipped"}
    assert statuses(site.batch(scene, priors=priors, overwrite=True)) == {"a": "done"}
    assert statuses(rs.batch(scene, rs.train(scene, small.training), site.out, priors=priors)) == {"a": "done"}


@pytest.mark.parametrize("name", ["a.tif", "a_posterior.tif", "a.qml"])
@pytest.mark.parametrize("earlier", [False, True])
def test_a_foreign_file_is_replaced_only_with_leave(site, name, earlier):
    scenes = [site.scene("a.tif"), site.scene("b.tif")]
    site.batch(scenes, randomize=True) if earlier else site.out.mkdir()
    (site.out / name).write_text("precious")
    result = site.batch(scenes)
    assert statuses(result) == {"a": "failed", "b": "done"} and "Move or delete it" in result.scenes[0].error
    assert (site.out / name).read_text() == "precious"
    assert not site.batch(scenes, overwrite=True).failed


def test_other_maps_summaries_and_inputs_are_foreign_too(site):
    scene = site.scene("in/a.tif")
    rs.classify(site.scene("b.tif"), site.model, site.out / "a.tif")
    before = site.contents()
    assert site.batch(scene).failed and site.contents() == before
    (site.out / "summary.csv").write_text("my,own")
    with pytest.raises(rs.OutputError, match=r"summary\.csv exists"):
        site.batch(scene)
    for scenes in ([scene], [site.scene("c.tif"), site.scene("in/c_posterior.tif")], site.root / "in"):
        before = site.contents("in")
        with pytest.raises(rs.OutputError, match="is an input"):
            site.batch(scenes, "in", overwrite=True)
        assert site.contents("in") == before


def test_names_never_collide_and_do_not_depend_on_order(site):
    names = ["2020/a", "2021/a", "x/2021/a", "b", "b_posterior", "up/C", "low/c", "summary"]
    scenes = [site.scene(f"{name}.tif") for name in names]
    forwards, backwards = site.batch(scenes), site.batch(scenes[::-1], "reversed")
    assert site.contents() == site.contents("reversed") and not forwards.failed
    assert [path.name for path in forwards.maps] == [path.name for path in backwards.maps[::-1]]
    assert {"a-2020", "b", "C-up", "c-low"} < set(statuses(forwards))
    assert len({name.lower() for name in site.contents() if name.endswith(".tif")}) == 2 * len(scenes)
    for scene, path in zip(scenes, forwards.maps, strict=True):
        assert (read_raster(path) == rs.classify(scene, site.model, site.root / "one.tif", overwrite=True).read()).all()


@pytest.mark.parametrize(("first", "second"), [("a", "a"), ("a", "A"), ("a", "a_posterior"), ("a_confidence", "a")])
@pytest.mark.parametrize("together", [False, True])
def test_a_later_scene_takes_nothing_from_an_earlier_one(site, first, second, together):
    old, new = site.scene(f"old/{first}.tif"), site.scene(f"new/{second}.tif")
    os.utime(new, ns=(0, old.stat().st_mtime_ns))
    site.batch(old)
    before = site.contents()
    assert statuses(site.batch([new, old] if together else new))[f"{second}-new"] == "done"
    assert site.contents().items() > before.items()
    assert statuses(site.batch([old, new])) == {first: "skipped", f"{second}-new": "skipped"}


def test_outputs_stay_a_scenes_own_when_folders_move(site):
    site.batch(site.scene("project/in/a.tif"), "project/out")
    shutil.copytree(site.root / "project", site.root / "copy")
    assert statuses(site.batch(site.root / "copy/in", "copy/out")) == {"a": "skipped"}
    (site.root / "project/in").rename(site.root / "moved")
    assert statuses(site.batch(site.root / "moved", "project/out", randomize=True)) == {"a": "done"}


def test_globs_pass_over_the_batchs_own_outputs(site):
    site.scene("data/a.tif"), site.scene("data/deep/b.tif")
    site.batch(site.root / "data", "data/out")
    shell = sorted((site.root / "data").rglob("*.*"))
    for scenes in (site.root / "data/**/*.tif", site.root / "data/*", site.root / "data/**", site.root / "data", shell):
        assert statuses(site.batch(scenes, "data/out")) == {"a": "skipped", "b": "skipped"}


def test_band_files_are_one_scene_however_they_are_named(site, monkeypatch):
    north = site.band_files("in/north/{}.tif")
    site.band_files("in/flat/east_{}.tif"), site.band_files("in/flat/west_{}.tif")
    site.scene("in/plot_B1.tif"), site.scene("in/plot_B2.tif")
    names = ["north", "east", "west", "plot_B1", "plot_B2"]
    assert statuses(site.batch(site.root / "in")) == dict.fromkeys(names, "done")
    assert (read_raster(site.out / "north.tif") == rs.classify(north, site.model, site.root / "n.tif").read()).all()
    listed = site.root / "in/scenes.txt"
    listed.write_text("\ufeff# all of them\r\nnorth\r\n\r\nin/flat/*.tif\r\nplot_B?.tif\r\n./north/\r\n", "utf-8")
    monkeypatch.chdir(site.root)
    for scenes in (listed, "in/**/*.tif", sorted(Path("in").rglob("*.tif"))):
        assert statuses(site.batch(scenes)) == dict.fromkeys(names, "skipped")
    listed.write_text("*.jp2\nnorth")
    for scenes in (listed, ["in/*.jp2", "in/north"]):
        assert statuses(site.batch(scenes)) == {"north": "skipped", "_": "failed"}


def test_stacks_and_open_scenes(site):
    image = stripes(noise=500)[0]
    parts = [
        write_raster(site.root / "visible.tif", image[:3], ["B02", "B03", "B04"]),
        write_raster(site.root / "rest.tif", image[3], ["B8A"]),
    ]
    (site.root / "list.txt").write_text("visible.tif\trest.tif\n")
    assert statuses(site.batch(site.root / "list.txt")) == {"visible": "done"}
    assert statuses(site.batch([parts, rs.open_scene(site.scene("a.tif"))])) == {"visible": "skipped", "a": "done"}


def test_real_products_are_found_by_folder_metadata_and_band_files():
    landsat, sentinel = real_data("landsat_c2"), real_data("sentinel2_safe")
    expected = [(source.name, source.place) for source in find_sources(landsat)]
    assert [name for name, _ in expected] == sorted(os.listdir(landsat))
    for scenes in (landsat / "*/*_MTL.txt", landsat / "*/*.TIF", sorted(landsat.glob("*/*"))):
        assert [(source.name, source.place) for source in find_sources(scenes)] == expected
    assert sorted(source.name for source in find_sources(sentinel)) == sorted(path.stem for path in sentinel.iterdir())


def test_a_killed_batch_ends_its_processes_and_resumes_to_the_same_outputs(site, monkeypatch):
    psutil = pytest.importorskip("psutil")
    scenes = [site.scene(f"in/{n % 2}/s{n // 2}.tif") for n in range(local._MANY)]
    process = spawn("batch", *scenes, "-m", site.model, "-o", site.out, "--workers", 2)
    wait_until(lambda: (site.out / "s12-0.tif").exists() and any(site.out.glob(".s*.tif.partial")))
    assert len(psutil.Process(process.pid).children()) == 2
    process.kill()
    process.communicate(timeout=20)  # returns once its children, which share its stderr, have ended too
    assert any(site.out.glob(".*"))
    monkeypatch.setattr(local, "_MANY", 1000)
    assert set(statuses(site.batch(scenes)).values()) == {"skipped", "done"}
    site.batch(scenes, "whole")
    assert site.contents() == site.contents("whole")


def test_a_crash_costs_one_item_only():
    with closing(Processes(operator.call)) as processes:
        first = processes(os.getpid)
        assert processes(os.getpid) == first != os.getpid()
        with pytest.raises(rs.InputError, match="status 7"):
            processes(partial(os._exit, 7))
        assert processes(os.getpid) != first


@pytest.mark.parametrize("renames", [0, 2, 4])
@pytest.mark.parametrize("again", [{}, {"reject": 0.1}])
def test_a_stop_between_two_renames_is_mended(site, monkeypatch, renames, again):
    scene, rename, calls = site.scene("a.tif"), Path.replace, iter(range(9))
    site.batch(scene)

    def stopping(path, target):
        if next(calls) == renames:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stopping)
        site.batch(scene, reject=0.1)
    assert statuses(site.batch(scene, **again)) == {"a": "done"}
    site.batch(scene, "whole", **again)
    assert site.contents() == site.contents("whole")


def test_attempts_at_one_output_never_mix(tmp_path):
    def attempt(number):
        with staged(tmp_path / "0") as folder:
            for name in range(20):
                (folder / str(name)).write_text(str(number))

    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            list(pool.map(attempt, range(4)))
            assert len({(tmp_path / str(name)).read_text() for name in range(20)}) == 1
    assert len(os.listdir(tmp_path)) == 20


@pytest.mark.skipif(sys.platform != "linux", reason="needs links, and any bytes in a name")
def test_links_are_scenes_and_an_unreadable_name_stops_nothing(site):
    scene = site.scene("in/a.tif")
    (site.root / "in/b.tif").symlink_to(scene)
    shutil.copy(scene, site.root / os.fsdecode(b"in/c\xff.tif"))
    assert statuses(site.batch(site.root / "in")) == {"a": "done", "b": "done", "c": "failed"}
    assert json.loads((site.out / "summary.json").read_text())["failed"] == 1


def test_an_image_among_band_files_is_not_passed_over_in_silence(site):
    site.band_files("in/{}.tif"), site.scene("in/other.tif")
    with pytest.warns(rs.RsclassifyWarning, match="other.tif was passed over"):
        assert statuses(site.batch(site.root / "in")) == {"in": "done"}


def test_a_folder_hides_no_scene(site):
    site.band_files("in/{}.tif"), site.scene("in/deep/a.tif")
    rasterio.shutil.copy(site.root / "in/deep/a.tif", site.root / "in/deep/b.pix", driver="PCIDSK")
    rasterio.shutil.copy(site.root / "in/deep/a.tif", site.root / "in/deep/c.dat", driver="ENVI")
    write_raster(site.root / "in/deep/single.tif", stripes()[0][0])
    with pytest.warns(rs.RsclassifyWarning, match=r"deep, b\.pix, single\.tif was passed over"):
        assert set(statuses(site.batch(site.root / "in"))) == {"in", "a", "c"}


def test_outputs_in_any_folder_are_no_scenes(site):
    site.scene("in/a.tif")
    site.batch(site.root / "in", "in/maps")
    for scenes in ("in", "in/*", "in/**/*.tif"):
        assert list(statuses(site.batch(site.root / scenes, "in/maps2"))) == ["a"]


def test_priors_in_an_array_are_refused_in_words(site):
    with pytest.raises(rs.OptionError, match="Give priors as"):
        site.batch(site.scene("a.tif"), priors=np.ones(3))


def test_two_batches_at_once_leave_whole_sets(site):
    scenes = [site.scene(f"{name}.tif") for name in "abcd"]
    with ThreadPoolExecutor(2) as pool:
        assert not any(
            result.failed for result in pool.map(lambda seed: site.batch(scenes, randomize=True, seed=seed), (1, 2))
        )
    found = site.contents()
    assert len(found) == 20 and all(found[f"{n}.tif"][3][1] == found[f"{n}_posterior.tif"][3][1] for n in "abcd")

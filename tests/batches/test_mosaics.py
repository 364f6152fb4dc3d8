import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.transform import from_origin
from rasterio.warp import transform as move_points

import rsclassify as rs
from rsclassify.errors import warnings_to
from tests.builders import (
    CRS,
    NAMES,
    TRANSFORM,
    cells,
    read_raster,
    refusal,
    run,
    stripes,
    training_frame,
    write_raster,
)

BANDS = ["B02", "B03", "B04", "B8A"]
IMAGE = stripes(noise=500)[0]


def date(seed, cloud=np.s_[:0]):
    """The scene with fresh noise, and no data under a cloud."""
    image = (IMAGE + np.random.default_rng(seed).normal(0, 500, IMAGE.shape)).clip(1).astype("uint16")
    image[:, cloud] = 0
    return image


def mapped(site, name, image, model=None, transform=TRANSFORM, crs=CRS, **options):
    scene = write_raster(site.root / f"in/{name}.tif", image, BANDS, transform=transform, crs=crs)
    return rs.classify(scene, model or site.model, site.out / f"{name}.tif", **options)


def posteriors(cover):
    with rasterio.open(cover.companion("posterior")) as raster:
        return (raster.read(masked=True) * raster.scales[0]).filled(np.nan).astype(float)


def joined(site, maps, **options):
    told = []
    with warnings_to(told.append):
        return rs.mosaic(maps, site.root / "mosaic.tif", overwrite=True, **options), " ".join(told)


def test_pieces_join_into_the_map_of_the_whole(site):
    whole = rs.classify(
        write_raster(site.root / "whole.tif", IMAGE, BANDS), site.model, site.root / "map.tif", confidence=True
    )
    for n, (top, left) in enumerate([(0, 0), (0, 25), (20, 0), (20, 25)]):
        mapped(site, n, IMAGE[:, top : top + 28, left : left + 35], transform=TRANSFORM @ Affine.translation(left, top))
    for maps in ([site.out], [site.out / "*.tif"], None):
        run(
            "mosaic",
            *maps or site.out.glob("*.tif"),
            "-o",
            site.out / "all.tif",
            "--overwrite",
            "--confidence",
            "--memory",
            0.1,
        )
        cover = rs.open_map(site.out / "all.tif")
        assert (cover.grid, cover.legend, cover.census) == (whole.grid, whole.legend, whole.census)
        assert cover.settings["mosaic"] == 4 and (cover.read() == whole.read()).all()
        assert (posteriors(cover) == posteriors(whole)).all()
    assert read_raster(cover.companion("confidence")) == pytest.approx(
        read_raster(whole.companion("confidence"))[:3], abs=2e-3
    )
    assert (site.out / "all.qml").read_bytes() == (site.root / "map.qml").read_bytes()
    assert (cover.footprints()[0].runs == whole.footprints()[0].runs).all()
    part, _ = joined(site, site.out, aoi=cells(10, 5, 50, 40).bounds)
    assert (part.read() == whole.read()[5:40, 10:50]).all()


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_dates_take_the_mean_of_valid_posteriors_of_any_type(site):
    clouds = {"uint16": np.s_[:20], "uint8": np.s_[:10], "float32": np.r_[:5, 30:48]}
    covers = [mapped(site, kind, date(n, clouds[kind]), posterior_dtype=kind) for n, kind in enumerate(clouds)]
    mean = np.nanmean([posteriors(cover) for cover in covers], axis=0)
    cover, told = joined(site, covers)
    assert posteriors(cover) == pytest.approx(mean, abs=6e-5, nan_ok=True) and not told
    labels = cover.read()
    assert (labels[:5] == cover.nodata).all() and (labels[5:] == mean[:, 5:].argmax(axis=0) + 1).all()
    assert all((each.read()[20:30] != labels[20:30]).any() for each in covers)
    assert (joined(site, covers[::-1], workers=1, memory=0.05)[0].read() == labels).all()
    loss = {truth: {name: (truth != name) * (9 if truth == "water" else 1) for name in NAMES} for truth in NAMES}
    gains, cautious = mean[:, 5:] * [[[1]], [[1]], [[9]]], joined(site, covers, loss=loss)[0].read()[5:]
    assert np.take_along_axis(gains, cautious[None] - 1, 0)[0] == pytest.approx(gains.max(axis=0), abs=1e-6)
    strict, _ = joined(site, covers, min_posterior=0.77777)
    assert ((strict.read() == strict.unclassified) == (mean.max(axis=0) < 0.77777)).all()


def test_what_a_map_rejected_has_no_say_where_another_has_a_class(site):
    first, second = date(1), date(2)
    first[:, :8], second[:, 4:12] = 15000, 15000
    one, other = mapped(site, "a", first, reject=1e-9), mapped(site, "b", second, reject=1e-9)
    cover, _ = joined(site, site.out)
    assert (cover.read()[4:8] == cover.unclassified).all() and b"Unclassified" in (
        site.root / "mosaic.qml"
    ).read_bytes()
    for rows, clear in ((np.s_[:4], other), (np.s_[8:12], one)):
        assert (cover.read()[rows] == clear.read()[rows]).all()
        assert (posteriors(cover)[:, rows] == posteriors(clear)[:, rows]).all()
    assert posteriors(cover).sum(axis=0) == pytest.approx(1, abs=1e-3)


def test_maps_without_posteriors_vote(site):
    labels = np.array([mapped(site, n, date(n), posteriors=False).read() for n in range(3)])
    cover, told = joined(site, site.out)
    votes = np.array([(labels == code).sum(axis=0) for code in (1, 2, 3)])
    assert (cover.read() == votes.argmax(axis=0) + 1).all() and not cover.companions and "no posteriors" in told
    assert "need posteriors" in refusal("mosaic", site.out, "-o", site.root / "x.tif", "--confidence")


def test_classes_are_matched_by_name(site):
    scene = write_raster(site.root / "scene.tif", IMAGE, BANDS)
    other = rs.train(scene, training_frame(["Crop", "bog", "water"]))
    covers = [mapped(site, 0, IMAGE), mapped(site, 1, IMAGE, transform=TRANSFORM @ Affine.translation(0, 48))]
    covers.append(mapped(site, 2, IMAGE, other, TRANSFORM @ Affine.translation(0, 96)))
    cover, told = joined(site, covers)
    assert cover.legend.names == [*NAMES, "bog"] and "Crop from 2 to 1" in told and "lack forest, bog" in told

    def names(each):
        return np.char.lower(np.array(["", *each.legend.names]))[each.read()]

    assert (names(cover) == np.concatenate([names(each) for each in covers])).all()
    assert (posteriors(cover)[[3, 0, 2], 96:] == posteriors(covers[2])).all() and not posteriors(cover)[1, 96:].any()


@pytest.mark.parametrize("crs", [None, "EPSG:32617", "EPSG:4326"])
def test_maps_of_two_zones_keep_their_places(site, crs):
    west = from_origin(236_000, 4_200_000, 10, 10)
    (x,), (y,) = move_points(CRS, "EPSG:32617", [236_700], [4_200_000])
    covers = [
        mapped(site, "a", IMAGE, transform=west),
        mapped(site, "b", IMAGE[:, :40], transform=from_origin(x, y, 10, 10), crs="EPSG:32617"),
    ]
    cover, told = joined(site, covers, crs=crs)
    assert cover.grid.crs == (crs or CRS) and ("--crs" in told) == (crs is None)
    assert sum(cover.census.hectares) == pytest.approx(48 * 0.6 + 40 * 0.6, rel=0.02)
    rows, columns = np.indices(cover.grid.shape).reshape(2, -1)
    centres, expected = rasterio.transform.xy(cover.grid.transform, rows, columns), np.zeros(len(rows))
    for each in covers:
        down, across = np.array(
            rasterio.transform.rowcol(each.grid.transform, *move_points(cover.grid.crs, each.grid.crs, *centres))
        )
        inside = (down >= 0) & (down < each.grid.height) & (across >= 0) & (across < each.grid.width)
        expected[inside] = each.read()[down[inside], across[inside]]
    labels = cover.read()
    assert (labels.ravel() == expected).mean() > 0.99
    assert (posteriors(cover).argmax(axis=0) + 1 == labels)[labels > 0].mean() > 0.999


def test_the_finest_map_sets_the_pixels(site):
    coarse = mapped(site, "a", IMAGE, transform=from_origin(500_600, 4_200_000, 30, 30))
    fine = mapped(site, "b", IMAGE)
    labels = joined(site, site.out)[0].read()
    assert (labels[:48, :60] == fine.read()).all() and (labels[:, 60:] == coarse.read().repeat(3, 0).repeat(3, 1)).all()
    assert joined(site, site.out, resolution=20)[0].grid.resolution == (20, 20)


def test_a_scene_that_last_failed_is_left_out(site):
    scenes = [site.scene("a.tif"), site.scene("b.tif")]
    site.batch(scenes)
    scenes[0].write_text("broken since")
    result = site.batch(scenes)
    site.batch(scenes[1])
    for maps in (result, site.out, site.out / "*.tif"):
        assert joined(site, maps)[0].settings["mosaic"] == 1
    site.batch(site.scene("a.tif"))
    assert joined(site, site.out)[0].settings["mosaic"] == 2


def test_another_area_of_the_same_image_does_not_stand_in_for_a_mosaic(site):
    scene = write_raster(site.root / "in/scene.tif", IMAGE, BANDS)
    a, b, c = (
        rs.classify(scene, site.model, site.out / f"{left}.tif", aoi=cells(left, 0, left + 20, 48).bounds).path
        for left in (0, 20, 40)
    )
    west = rs.mosaic([a, b], site.out / "west.tif").path
    with pytest.raises(rs.OutputError, match="is an input"):
        rs.mosaic([west, c], west, overwrite=True)


def test_a_mosaic_is_passed_over_only_where_its_members_stand_in(site):
    a, b, c = (mapped(site, n, date(n), transform=TRANSFORM @ Affine.translation(60 * n, 0)).path for n in range(3))
    west = rs.mosaic([a, b], site.out / "west.tif").path
    before = site.contents()
    with pytest.raises(rs.OutputError, match="is an input"):
        rs.mosaic([west, c], west, overwrite=True)
    assert site.contents() == before and joined(site, site.out)[0].settings["mosaic"] == 3
    a.unlink()
    with pytest.raises(rs.InputError, match="some of the other maps"):
        joined(site, site.out)
    b.unlink()
    assert sum(joined(site, site.out)[0].census.pixels) == 3 * 48 * 60


def test_maps_of_two_models_are_joined_only_by_name(site):
    other = rs.train(write_raster(site.root / "scene.tif", date(1), BANDS), training_frame())
    covers = [mapped(site, "a", IMAGE), mapped(site, "b", IMAGE, other)]
    for maps in (site.out, site.out / "*.tif"):
        assert "one model made a.tif and another b.tif" in refusal("mosaic", maps, "-o", site.root / "x.tif")
    assert joined(site, covers)[0].settings["mosaic"] == 2


def test_what_cannot_be_joined_is_refused(site):
    near = mapped(site, "near", IMAGE).path
    far = mapped(site, "far", IMAGE, transform=from_origin(100_000, 1_000_000, 10, 10)).path
    loose = mapped(site, "loose", IMAGE, transform=Affine.identity(), crs=None).path
    (site.out / "far_posterior.tif").replace(site.out / "loose_posterior.tif")
    for arguments, said in [
        ([near, far], "coarser --resolution"),
        ([near, loose], "has no CRS"),
        ([loose], "does not belong"),
        ([near, "--crs", "EPSG:1"], "not a known CRS"),
        ([near, site.root / "in/near.tif"], "not a map from rsclassify"),
        ([near, site.root / "in"], "no map in"),
        ([site.out / "near_posterior.tif", far], "not a map from rsclassify"),
        ([near, "--crs", "EPSG:4326", "--resolution", 10], "no mapped pixel"),
        ([near, "--crs", "EPSG:4978"], "cannot hold a map"),
        ([near, "--crs", "EPSG:5703"], "cannot hold a map"),
    ]:
        assert said in refusal("mosaic", *arguments, "-o", site.root / "mosaic.tif")
    assert not (site.root / "mosaic.tif").exists()
    assert "is an input" in refusal("mosaic", near, "-o", near, "--overwrite")


def test_crops_of_one_map_do_not_stand_in_for_each_other(site):
    whole, parts = mapped(site, "whole", IMAGE), site.root / "parts"
    west, east = (
        rs.mosaic(whole, parts / f"{left}.tif", aoi=cells(left, 0, left + 30, 48).bounds).path for left in (0, 30)
    )
    again = rs.mosaic(east, site.root / "again.tif").path
    for other in (east, again):
        with pytest.raises(rs.OutputError, match="is an input"):
            rs.mosaic([west, other], west, overwrite=True)
    assert (joined(site, parts)[0].read() == whole.read()).all()
    assert joined(site, [parts, whole])[0].settings["mosaic"] == 1

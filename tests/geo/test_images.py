"""Images as people bring them."""

import re
import zipfile
from collections import Counter

import geopandas
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.enums import ColorInterp, Resampling
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform_bounds
from rasterio.windows import Window

import rsclassify as rs
from rsclassify.geo.decoding import Decoder
from tests.builders import (
    CRS,
    TRANSFORM,
    cells,
    read_raster,
    read_scene,
    refusal,
    run,
    spawn,
    stripes,
    write_raster,
)

HOLE = np.zeros((48, 60), bool)
HOLE[6:9, 5:30] = True


def holed(small, value, dtype="uint16", band=2):
    array = small.array.astype(dtype)
    array[band, HOLE] = value
    return array


def with_mask(small):
    with rasterio.open(write_raster(small.image, holed(small, 9), nodata=9), "r+") as dataset:
        dataset.write(np.where(HOLE & (np.arange(60) < 15), 9, small.array[2]), 3)
        dataset.write_mask(~(HOLE & (np.arange(60) >= 15)))
    return small.image


def with_alpha(small, bands):
    array = np.concatenate([stripes(bands - 1)[0] // 20, [255 * ~HOLE]]).astype("uint8")
    with rasterio.open(write_raster(small.image, array), "r+") as dataset:
        dataset.colorinterp = [ColorInterp.gray] + [ColorInterp.undefined] * (bands - 2) + [ColorInterp.alpha]
    return small.image


def band_files(small):
    kinds = [("uint16", 0), ("int16", -9999), ("float32", -1.5), ("uint16", None)]
    paths = []
    for band, (dtype, nodata) in enumerate(kinds):
        array = small.array[band].astype(dtype)
        if nodata is not None:
            array[6 + band][HOLE[6]] = nodata
        paths.append(write_raster(small.image.with_name(f"part{band}.tif"), array, nodata=nodata))
    return paths


MISSING = {
    "tag": lambda s: write_raster(s.image, holed(s, 65535), nodata=65535),
    "nan": lambda s: write_raster(s.image, holed(s, np.nan, "float32")),
    "infinity": lambda s: write_raster(s.image, holed(s, -np.inf, "float64")),
    "float minimum": lambda s: write_raster(s.image, holed(s, np.finfo("float32").min, "float32"), nodata=-3.4e38),
    "rounded tag": lambda s: write_raster(s.image, holed(s, -(2.0**63), "float32"), nodata=-9.2e18),
    "inexact tag": lambda s: write_raster(s.image, holed(s, -9999.9, "float32"), nodata=-9999.9),
    "zero fill": lambda s: write_raster(s.image, holed(s, 0, band=slice(None))),
    "untagged -9999": lambda s: write_raster(s.image, holed(s, -9999, "int16", slice(None))),
    "mask and tag": with_mask,
    "alpha of four": lambda s: with_alpha(s, 4),
    "alpha of six": lambda s: with_alpha(s, 6),
    "band files": band_files,
}


@pytest.mark.parametrize("kind", MISSING)
def test_a_pixel_missing_in_any_band_is_nodata_everywhere(kind, small):
    cover = rs.map_scene(MISSING[kind](small), small.training, small.map, confidence=True)
    assert np.array_equal(cover.read(), np.where(HOLE, 0, small.truth))
    assert np.array_equal(read_raster(cover.companion("posterior"))[1] == 65535, HOLE)
    assert np.array_equal(np.isnan(read_raster(cover.companion("confidence"))[0]), HOLE)
    model = rs.load_model(small.map.with_name("map_model.json"))
    assert model.counts.tolist() == [200 - 27, 200 - 18, 200] and sum(cover.census.pixels) == (~HOLE).sum()
    assert len(model.bands) == {"alpha of four": 3, "alpha of six": 5}.get(kind, 4)


def test_zero_fill_is_reported_and_can_be_kept(small):
    small.array[0, 20] = 0
    image = MISSING["zero fill"](small)
    assert run("map", image, "-t", small.training, "-o", small.map)["removed_pixels"] == {"zero fill": 75}
    assert not np.isnan(read_scene(rs.open_scene(image, nodata="none"))).any()
    assert np.array_equal(np.isnan(read_scene(rs.open_scene(image, bands="1"))[0]), HOLE)


def test_zeros_in_binary_and_categorical_layers_are_data(small):
    flags = np.random.default_rng(0).integers(0, 2, (4, 48, 60)).astype("uint8")
    assert not np.isnan(read_scene(rs.open_scene(write_raster(small.image, flags)))).any()
    assert not np.isnan(read_scene(rs.open_scene(write_raster(small.image, flags * 5), categorical="1-4"))).any()


def test_a_given_nodata_value_is_missing_too(small):
    assert np.array_equal(
        np.isnan(read_scene(rs.open_scene(write_raster(small.image, holed(small, 7)), nodata=7))[0]), HOLE
    )


def test_near_infrared_flagged_as_alpha_is_data(small):
    array = (small.array // 20).astype("uint8")
    array[3, :, 40:] = np.random.default_rng(0).integers(0, 2, (48, 20))
    write_raster(small.image, array, photometric="RGB", alpha="YES")
    assert np.array_equal(read_scene(rs.open_scene(small.image)), array)


def test_empty_and_flagged_bands_are_dropped_and_the_model_takes_the_full_cube(small, tmp_path):
    cube = np.concatenate([small.array[:2], np.zeros_like(small.array[:1]), small.array[2:], small.array[:1] * 0 + 5])
    write_raster(small.image, cube, nodata=0, band_tags=[{"bbl": 1}] * 5 + [{"bbl": 0}])
    model = rs.train(small.image, small.training)
    assert [band.number for band in model.bands] == [1, 2, 4, 5]
    assert np.array_equal(rs.classify(small.image, model, small.map).read(), small.truth)
    assert np.array_equal(model.predict(cube.transpose(1, 2, 0)), small.truth)
    cube[0] = 0
    with pytest.raises(rs.InputError, match=r"wholly nodata in other: band 1"):
        rs.classify(write_raster(tmp_path / "other.tif", cube, nodata=0), model, tmp_path / "b.tif")


@pytest.mark.parametrize(
    ("trained", "offered"),
    [
        (["B04", "B8A", "B11", "B12"], ["B04", "B8A", "B11", "B12"]),
        (["x_B4", "x_B8A", "x_B11", "x_B12"], ["T1_B04_10m", "T1_B8A_20m", "T1_B11_20m", "T1_B12_20m"]),
        ([f"north_2000_{n}" for n in (10, 20, 30, 40)], [f"south_2001_{n}" for n in (10, 20, 30, 40)]),
        (["a_blue", "a_red", "a_nir", "a_dem"], ["b_blue", "b_red", "b_nir", "b_dem"]),
    ],
)
def test_band_files_are_matched_by_name_in_any_order(trained, offered, small, tmp_path):
    first, second = (
        [write_raster(tmp_path / folder / f"{name}.tif", band) for name, band in zip(names, small.array, strict=True)]
        for folder, names in (("a", trained), ("b", offered))
    )
    rs.train(first, small.training, tmp_path / "model.json")
    job = ["-m", tmp_path / "model.json", "-o", small.map]
    assert "lacks bands" in refusal("classify", *second[1:], *job) and not list(tmp_path.glob("*map*"))
    run("classify", *[second[i] for i in (2, 0, 3, 1)], *job)
    assert np.array_equal(read_raster(small.map), small.truth)


def test_bands_are_matched_by_wavelength_in_any_order_and_unit(small, tmp_path):
    write_raster(small.image, small.array, band_tags=[{"wavelength": w} for w in (450, 550, 650, 850)])
    model = rs.train(small.image, small.training)
    tags = [{"wavelength": w, "wavelength_units": "Micrometers"} for w in (0.851, 0.649, 0.55, 0.452)]
    other = write_raster(tmp_path / "other.tif", small.array[::-1], band_tags=tags)
    assert np.array_equal(rs.classify(other, model, small.map).read(), small.truth)
    write_raster(other, small.array, band_tags=[{"wavelength": w} for w in (450, 550, 650, 1650)])
    with pytest.raises(rs.InputError, match=r"needs: band 4 \(850 nm\)"):
        rs.classify(other, model, tmp_path / "b.tif")


def test_bands_of_unknown_meaning_are_never_paired_silently(small, tmp_path):
    model = rs.train(write_raster(tmp_path / "a.tif", small.array, names=list("pqrs")), small.training)
    with pytest.warns(rs.RsclassifyWarning, match="p = band 1"):
        rs.classify(small.image, model, small.map)
    renamed = write_raster(tmp_path / "b.tif", small.array[::-1], names=list("wxyz"))
    with pytest.raises(rs.InputError, match="--bands in the model's order"):
        rs.classify(renamed, model, tmp_path / "c.tif")
    assert np.array_equal(rs.classify(renamed, model, tmp_path / "c.tif", bands="z,y,x,w").read(), small.truth)
    with pytest.raises(rs.InputError, match="lacks bands"):
        rs.classify(
            write_raster(tmp_path / "d.tif", stripes(6)[0]), rs.train(small.image, small.training), tmp_path / "e.tif"
        )


def test_dates_keep_their_place_in_a_stack_however_they_are_listed(small, tmp_path):
    def stack(folder, *names):
        return [
            write_raster(tmp_path / folder / f"{name}.tif", small.array[2 * i : 2 * i + 2])
            for i, name in enumerate(names)
        ]

    model = rs.train(stack("a", "s_20200401", "s_20200801"), small.training)
    assert np.array_equal(
        rs.classify(stack("b", "s_20210410", "s_20210805")[::-1], model, small.map).read(), small.truth
    )
    model = rs.train(stack("c", "spring", "summer"), small.training)
    assert np.array_equal(
        rs.classify(stack("d", "spring", "summer")[::-1], model, tmp_path / "b.tif").read(), small.truth
    )


@pytest.mark.parametrize(
    ("choice", "numbers"),
    [
        ("2,4", [2, 4]),
        ("b, 3-4", [2, 3, 4]),
        ("500-700nm", [2, 3]),
        ("0.85um,a", [4, 1]),
        (["b-d"], [2, 3, 4]),
        ([3, 1], [3, 1]),
    ],
)
def test_bands_are_picked_by_name_number_range_or_wavelength(choice, numbers, small):
    write_raster(small.image, small.array, list("abcd"), [{"wavelength": w} for w in (450, 550, 650, 850)])
    assert np.array_equal(read_scene(rs.open_scene(small.image, bands=choice)), small.array[np.array(numbers) - 1])
    assert "no band matches '5'" in refusal("info", small.image, "--bands", "5")


def test_ranges_pass_over_quality_layers_and_bad_bands_but_names_do_not(small):
    write_raster(small.image, small.array, ["B02", "B03", "SCL", "B08"], [{}, {"bbl": 0}])
    for choice, numbers in (("B02-B08", [1, 4]), ("1,2,4", [1, 2, 4])):
        assert [band.number for band in rs.open_scene(small.image, bands=choice).bands] == numbers
    assert "no usable band" in refusal("info", small.image, "--bands", "2-3")


def test_grids_are_aligned_to_the_finest_spectral_band(small, tmp_path):
    coarse = TRANSFORM * Affine.translation(-1, 0) * Affine.scale(2)
    files = [
        write_raster(
            tmp_path / "dem.tif", small.array[0].repeat(2, 0).repeat(2, 1), transform=TRANSFORM * Affine.scale(0.5)
        ),
        write_raster(tmp_path / "B11.tif", small.array[1, :20, :31].astype("float32"), transform=coarse),
        write_raster(tmp_path / "B04.tif", small.array[2]),
    ]
    scene = rs.open_scene(files)
    values = read_scene(scene)
    assert (scene.grid.transform, scene.grid.shape) == (TRANSFORM, (48, 60)) and np.isnan(values[:, 40:]).all()
    assert np.array_equal(
        values[:, :40], [small.array[0, :40], small.array[1].repeat(2, 0).repeat(2, 1)[:40, 1:61], small.array[2, :40]]
    )
    assert rs.open_scene(files, resolution=20).grid.shape == (24, 30)


@pytest.mark.parametrize("resampling", ["nearest", "bilinear", "cubic", "average"])
@pytest.mark.parametrize("crs", [CRS, "EPSG:4326"])
def test_resampling_agrees_with_gdal_in_any_window(resampling, crs, small, tmp_path):
    bounds = transform_bounds(CRS, crs, 499_903, 4_199_403, 500_703, 4_200_103)
    heights = np.random.default_rng(0).random((31, 37)).astype("float32")
    dem = write_raster(
        tmp_path / "dem.tif", heights, crs=crs, transform=rasterio.transform.from_bounds(*bounds, 37, 31)
    )
    scene = rs.open_scene(small.image, dem, resampling=resampling)
    grid = {"crs": CRS, "transform": TRANSFORM, "width": 60, "height": 48}
    with rasterio.open(dem) as source, WarpedVRT(source, resampling=Resampling[resampling], **grid) as warped:
        assert (abs(read_scene(scene)[4] - warped.read(1)) < 0.01).mean() > 0.995
    assert np.allclose(
        read_scene(scene.crop(Window(17, 9, 30, 21))), read_scene(scene)[:, 9:30, 17:47], rtol=0, atol=1e-6
    )


@pytest.mark.parametrize("shift", [60, 50])
def test_scenes_side_by_side_are_no_stack(shift, small, tmp_path):
    other = write_raster(tmp_path / "east.tif", small.array, transform=TRANSFORM * Affine.translation(shift, 0))
    assert "batch" in refusal("map", small.image, other, "-t", small.training, "-o", small.map)


def test_scale_and_offset_let_one_model_serve_scenes_stored_differently(small, tmp_path):
    model = rs.train(write_raster(tmp_path / "a.tif", small.array / 1e4), small.training)
    tagged = write_raster(tmp_path / "b.tif", small.array + 1000, scales=[1e-4] * 4, offsets=[-0.1] * 4)
    assert np.array_equal(rs.classify(tagged, model, tmp_path / "c.tif").read(), small.truth)
    wrong = write_raster(tmp_path / "d.tif", small.array * 2, scales=[7] * 4, offsets=[3] * 4)
    assert np.array_equal(rs.classify(wrong, model, small.map, scale=5e-5, offset=0).read(), small.truth)


@pytest.mark.parametrize(
    ("transform", "crs", "hectares"),
    [
        (TRANSFORM * Affine.translation(0, 48) * Affine.scale(1, -1), CRS, 0.01),
        (TRANSFORM * Affine.rotation(30), CRS, 0.01),
        (Affine(100, 0, 2_000_000, 0, -100, 700_000), "EPSG:2264", 0.0929),
        (Affine(1e-3, 0, 10, 0, -1e-3, 60.024), "EPSG:4326", 0.62168),
        (Affine(20, 0, 1e6, 0, -20, 8_400_218), "EPSG:3857", 0.010034),
    ],
)
def test_any_grid_gives_the_right_samples_the_same_grid_and_true_hectares(transform, crs, hectares, small):
    write_raster(small.image, small.array, transform=transform, crs=crs)
    shapes = [rasterio.features.shapes(small.truth, transform=transform)]
    frame = geopandas.GeoDataFrame.from_features(
        [{"geometry": g, "properties": {"class": k}} for g, k in shapes[0]], crs
    )
    cover = rs.map_scene(small.image, frame.to_crs(4326), small.map, memory=0.02)
    assert np.array_equal(cover.read(), small.truth) and rs.open_map(small.map).grid.transform == transform
    assert cover.census.hectares[:3] == pytest.approx([960 * hectares] * 3, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "given", "options"),
    [
        ("a.jp2", "a.jp2", {"driver": "JP2OpenJPEG", "reversible": "yes", "quality": 100}),
        ("a.vrt", "a.vrt", {"driver": "VRT"}),
        ("a.img", "a.hdr", {"driver": "ENVI", "interleave": "bil"}),
        ("a", "a", {"driver": "ENVI", "interleave": "bip"}),
        ("a.tif", "a.tif", {"driver": "COG"}),
    ],
)
def test_every_format_gives_the_same_map(name, given, options, small, tmp_path):
    rasterio.shutil.copy(small.image, tmp_path / name, **options)
    assert np.array_equal(read_scene(rs.open_scene(tmp_path / given)), small.array)
    assert np.array_equal(rs.map_scene(tmp_path / given, small.training, small.map).read(), small.truth)


def test_netcdf_variables_are_named_as_subdatasets(small, tmp_path):
    rasterio.shutil.copy(small.image, tmp_path / "a.nc", driver="netCDF", format="NC4")
    names = re.findall(r"(?i)netcdf:\S+?:Band\d", refusal("info", tmp_path / "a.nc"))
    assert np.array_equal(rs.map_scene(names, small.training, small.map).read(), small.truth) and len(names) == 4


def test_an_envi_header_gives_bad_bands_a_divisor_nodata_and_wavelengths(small, tmp_path):
    holed(small, 9).tofile(tmp_path / "cube")
    (tmp_path / "cube.hdr").write_text(
        "ENVI\nsamples = 60\nlines = 48\nbands = 4\ndata type = 12\ninterleave = bsq\nbyte order = 0\n"
        "bbl = {1, 0, 1.0, 1}\nreflectance scale factor = 10000\ndata ignore value = 9\n"
        "wavelength units = Micrometers\nwavelength = {0.45, 1.4, 0.85, 0.65}\n"
    )
    scene = rs.open_scene(tmp_path / "cube.hdr")
    assert [band.wavelength for band in scene.bands] == [450, 850, 650]
    assert np.allclose(read_scene(scene), np.where(HOLE, np.nan, small.array[[0, 2, 3]] / 1e4), equal_nan=True)


@pytest.mark.parametrize("options", [{}, {"aoi": (500_130, 4_190_000, 510_000, 4_199_930)}, {"memory": 16}])
def test_each_block_is_decoded_once(options, small, tmp_path, monkeypatch):
    array = stripes(rows=1100, columns=1100)[0]
    coarse = TRANSFORM * Affine.translation(-1, 0) * Affine.scale(2)
    tiles = {"tiled": True, "blockxsize": 256, "blockysize": 256}
    files = [
        write_raster(tmp_path / "fine.tif", array[:3], **tiles),
        write_raster(tmp_path / "b.tif", array[3], transform=coarse, **tiles),
    ]
    model = rs.train(files, small.training)
    scene = rs.open_scene(files, aoi=options.get("aoi"))
    decoded, decode = Counter(), Decoder.decode

    def counted(self, window):
        rows, columns = (range(start // 256, (stop + 255) // 256) for start, stop in window.toranges())
        decoded.update((self.raster.path, row, column) for row in rows for column in columns)
        return decode(self, window)

    def progress(stage, done, total):
        assert set(decoded.values()) == {1}

    monkeypatch.setattr(Decoder, "decode", counted)
    monkeypatch.setattr("rsclassify.engine.classification.measure_fit", lambda *_: None)
    rs.classify(scene, model, small.map, progress, memory=options.get("memory"), workers=2)


@pytest.mark.parametrize("driver", ["GTiff", "ENVI", "JP2OpenJPEG"])
def test_a_truncated_file_is_named_and_leaves_no_map(driver, small, tmp_path):
    model = rs.train(small.image, small.training)
    rasterio.shutil.copy(small.image, tmp_path / "cut.img", driver=driver)
    whole = (tmp_path / "cut.img").read_bytes()
    (tmp_path / "cut.img").write_bytes(whole[: len(whole) * 4 // 5])
    with pytest.raises(rs.InputError, match=r"cut\.img.*cut short"):
        rs.classify(tmp_path / "cut.img", model, small.map)
    assert not list(tmp_path.glob("*map*"))


def test_too_many_bands_are_refused(tmp_path):
    assert "limit is 2,048" in refusal("info", write_raster(tmp_path / "a.tif", np.ones((2049, 1, 1), "uint8")))


def test_a_mask_leaves_out_what_it_covers(small, tmp_path):
    polygon = geopandas.GeoDataFrame(geometry=[cells(5, 6, 30, 9)], crs=CRS).to_crs(4326)
    for mask in (polygon, write_raster(tmp_path / "mask.raw", HOLE[:20].astype("uint8"), driver="ENVI")):
        cover = rs.map_scene(small.image, small.training, small.map, mask=mask, overwrite=True)
        assert np.array_equal(cover.read(), np.where(HOLE, 0, small.truth)) and cover.census.removed == {"masked": 75}
        assert np.array_equal(np.isnan(read_scene(rs.open_scene(small.image, mask=mask, invert_mask=True))[0]), ~HOLE)


def test_an_area_crops_the_map_but_not_the_training(small, tmp_path):
    write_raster(small.image, stripes(noise=900)[0])
    whole = rs.map_scene(small.image, small.training, tmp_path / "whole.tif", randomize=True).read()
    corner = cells(16, 17, 40, 26) - cells(16, 17, 20, 20)
    for aoi in ("500160,4199740,500400,4199830", geopandas.GeoDataFrame(geometry=[corner], crs=CRS)):
        cover = rs.map_scene(small.image, small.training, small.map, aoi=aoi, randomize=True, overwrite=True)
        whole[17:20, 16:20] *= isinstance(aoi, str)
        assert np.array_equal(cover.read(), whole[17:26, 16:40])
        assert cover.grid.transform == TRANSFORM * Affine.translation(16, 17)
    assert "outside the image" in refusal("info", small.image, "--aoi", "0,0,1,1")
    with pytest.raises(rs.OptionError, match="training uses the whole scene"):
        rs.train(small.image, small.training, aoi=aoi)


def test_a_remote_raster_is_read_by_ranges_and_its_signature_kept_out_of_the_outputs(server, small, tmp_path):
    address, sent = server
    array = np.tile(small.array, (1, 32, 26))
    size = write_raster(tmp_path / "large.tif", array, tiled=True).stat().st_size
    job = ["-t", small.training, "-o", small.map, "--aoi", "500000,4199520,500600,4200000", "--json"]
    process = spawn("map", f"{address}/large.tif?signature=SECRET", *job, env={"no_proxy": "127.0.0.1"})
    said = process.communicate()
    assert np.array_equal(read_raster(small.map), small.truth) and 0 < sum(sent) < size / 5
    assert "SECRET" not in "".join(said) and not any(b"SECRET" in path.read_bytes() for path in tmp_path.glob("map*"))


def test_a_server_that_fails_midway_leaves_no_map(server, small, tmp_path):
    write_raster(tmp_path / "flaky.tif", np.tile(small.array, (1, 32, 26)), tiled=True)
    job = ["-t", small.training, "-o", small.map]
    process = spawn("map", f"{server[0]}/flaky.tif?signature=SECRET", *job, env={"no_proxy": "127.0.0.1"})
    said = process.communicate()[1]
    assert process.returncode == 1 and "flaky.tif" in said and "connection" in said
    assert "SECRET" not in said and not list(tmp_path.glob("*map*"))


def test_listed_bands_are_taken_in_the_listed_order(small, tmp_path):
    model = rs.train(small.image, small.training)
    other = write_raster(tmp_path / "other.tif", small.array[[2, 1, 0, 3]])
    assert np.array_equal(rs.classify(other, model, small.map, bands="3,2,1,4").read(), small.truth)


def test_a_missing_band_file_is_never_replaced_by_another(small, tmp_path):
    def files(folder, last):
        names = ["B02", "B03", "B04", last]
        return [write_raster(tmp_path / folder / f"{n}.tif", band) for n, band in zip(names, small.array, strict=True)]

    for trained, offered in (("B08", "B06"), ("north_dem", "north_slope")):
        with pytest.raises(rs.InputError, match=f"needs: {trained}"):
            rs.classify(files(offered, offered), rs.train(files(trained, trained), small.training), small.map)


def test_an_unnamed_image_with_terrain_serves_another_site(small, tmp_path):
    def site(image, terrain):
        return [write_raster(tmp_path / image, small.array[:3]), write_raster(tmp_path / terrain, small.array[3])]

    model = rs.train(site("north.tif", "north_dem.tif"), small.training)
    assert np.array_equal(rs.classify(site("south.tif", "srtm_south.tif")[::-1], model, small.map).read(), small.truth)
    assert rs.open_scene(write_raster(tmp_path / "demo_1.tif", small.array[0]), scale=2).scale == [2]


def test_dated_single_bands_are_stacked_in_date_order(small, tmp_path):
    dates = ["2020-03-01", "20200601", "2020_09_01"]
    files = [write_raster(tmp_path / f"v_{date}.tif", small.array[i], ["NDVI"]) for i, date in enumerate(dates)]
    assert np.array_equal(read_scene(rs.open_scene(files[::-1])), small.array[:3])


def test_a_model_remembers_the_nodata_value_that_it_was_told(small):
    image = write_raster(small.image, holed(small, 65535, band=slice(None)))
    cover = rs.classify(image, rs.train(image, small.training, nodata=65535), small.map)
    assert np.array_equal(cover.read(), np.where(HOLE, 0, small.truth))


def test_a_glob_brings_neither_earlier_outputs_nor_the_same_cube_twice(small, tmp_path):
    rs.map_scene(small.image, small.training, tmp_path / "all/map.tif")
    rasterio.shutil.copy(small.image, tmp_path / "all/cube.img", driver="ENVI")
    with pytest.warns(rs.RsclassifyWarning, match="earlier outputs"):
        assert np.array_equal(read_scene(rs.open_scene(sorted((tmp_path / "all").iterdir()))), small.array)


def test_a_scene_that_the_model_does_not_use_is_named(small, tmp_path):
    model = rs.train(write_raster(tmp_path / "a.tif", small.array), small.training)
    with pytest.warns(rs.RsclassifyWarning, match="no band of b"):
        rs.classify([small.image, write_raster(tmp_path / "b.tif", small.array)], model, small.map)


def test_a_mask_is_given_once_and_may_be_one_layer_of_several(small):
    geopandas.GeoDataFrame(geometry=[cells(5, 6, 30, 9)], crs=CRS).to_file(small.training, layer="cloud")
    assert "|layername=" in refusal("info", small.image, "--mask", small.training)
    assert np.array_equal(
        np.isnan(read_scene(rs.open_scene(small.image, mask=f"{small.training}|layername=cloud"))[0]), HOLE
    )
    assert "--mask takes one file" in refusal("info", small.image, "--mask", "a.tif", "--mask", "b.tif")


def test_no_message_shows_the_secrets_of_an_address():
    error = rs.InputError("Cannot read https://ann:SECRET@host/a.csv?sig=SECRET: gone. Or /vsicurl?url=x%3FSECRET.")
    assert str(error) == "Cannot read https://host/a.csv: gone. Or /vsicurl."


def test_the_fingerprint_follows_files_in_archives_and_behind_nested_vrts(small, tmp_path):
    rasterio.shutil.copy(small.image, tmp_path / "inner.vrt", driver="VRT")
    (tmp_path / "outer.vrt").write_text((tmp_path / "inner.vrt").read_text().replace("image.tif", "inner.vrt"))
    seen = []
    for array in (small.array, small.array[:, ::-1]):
        with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
            archive.write(write_raster(small.image, array), "image.tif")
        seen += [rs.open_scene(tmp_path / name).fingerprint for name in ("packed.zip", "outer.vrt")]
    assert len(set(seen)) == 4

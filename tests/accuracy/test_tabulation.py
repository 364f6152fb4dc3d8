import geopandas
import numpy as np
import pandas
import pytest
import shapely
from pyproj import Geod
from rasterio.features import rasterize
from rasterio.transform import from_bounds, from_origin

import rsclassify as rs
from tests.accuracy.builders import noisy_pair, write_map
from tests.builders import CRS, TRANSFORM, cells, refusal, run, stripes, training_frame, write_raster

FEET = "+proj=utm +zone=33 +datum=WGS84 +units=us-ft"


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4326", FEET, "EPSG:3857"])
def test_the_same_ground_at_60_north_has_the_same_hectares_in_any_crs(tmp_path, crs):
    ground = [shapely.Point(15, 60.4).buffer(0.3, 32), shapely.Point(15.1, 59.6).buffer(0.35, 32)]
    shapes = geopandas.GeoSeries(ground, crs=4326).to_crs(crs)
    transform = from_bounds(*shapes.total_bounds, 500, 900)
    array = rasterize(zip(shapes, [1, 2], strict=True), (900, 500), transform=transform, dtype="uint8")
    cover = write_map(tmp_path / "map.tif", array, crs=crs, transform=transform, nodata=0)
    expected = [abs(Geod(ellps="WGS84").geometry_area_perimeter(shape)[0]) / 1e4 for shape in ground]

    found = rs.areas(cover, zones=geopandas.GeoDataFrame(geometry=ground, crs=4326)).to_dict()

    assert [entry["hectares"] for entry in found["classes"]] == pytest.approx(expected, rel=0.002)
    assert [zone["total_hectares"] for zone in found["zones"]] == pytest.approx(expected, rel=0.002)


def test_zones_may_overlap_and_share_a_name(tmp_path):
    array = noisy_pair(shape=(300, 400))[0]
    disc = cells(90, 60, 290, 260).centroid.buffer(1003)
    shapes = [cells(0, 0, 200, 300), cells(200, 0, 400, 150), cells(200, 100, 400, 300), disc]
    zones = geopandas.GeoDataFrame(
        {"kind": list("abcd"), "NAME": ["west", "east", "east", "park"]}, geometry=shapes, crs=CRS
    )

    found = rs.areas(write_map(tmp_path / "map.tif", array), zones=zones, memory=1).to_dict()["zones"]

    park = rasterize([disc], array.shape, transform=TRANSFORM) > 0
    parts = {"west": array[:, :200], "east": array[:, 200:], "park": array[park]}
    expected = {name: np.bincount(part.ravel())[1:].tolist() for name, part in parts.items()}
    assert {zone["name"]: [entry["pixels"] for entry in zone["classes"]] for zone in found} == expected


def test_change_by_zone_equals_a_cross_tabulation(tmp_path):
    before, after = noisy_pair()
    districts = np.tile(np.repeat([7, 9], 75), (120, 1)).astype("uint8")
    names = {1: "water", 2: "forest", 3: "crop"}
    cover = write_map(tmp_path / "now.tif", after, names)
    # The earlier map has other codes, finer pixels and a strip missing.
    finer = (40 - 10 * before[10:]).repeat(2, 0).repeat(2, 1)
    recoded = {40 - 10 * code: name for code, name in names.items()}
    earlier = write_map(tmp_path / "then.tif", finer, recoded, transform=from_origin(500_000, 4_199_900, 5, 5))
    zones = write_map(tmp_path / "zones.tif", districts)

    found = run("areas", cover, "--since", earlier, "--zones", zones, "-o", tmp_path / "areas.csv")

    cells_ = pandas.crosstab(before[10:].ravel(), after[10:].ravel()).to_numpy()
    assert np.allclose(found["change_matrix"]["cells"], cells_ / 100)
    assert found["change_matrix"]["not_compared"] == pytest.approx(15)
    moves = pandas.read_csv(tmp_path / "areas_change.csv").set_index(["zone", "from", "to"]).pixels
    assert moves[9, "forest", "crop"] == ((before == 2) & (after == 3))[10:, 75:].sum()
    assert pandas.read_csv(tmp_path / "areas.csv").hectares.sum() == pytest.approx(180)
    run("areas", cover, "-o", tmp_path / "areas.csv", "--overwrite")
    assert not (tmp_path / "areas_change.csv").exists()


def test_an_earlier_map_in_another_crs(tmp_path):
    halves = np.repeat([[1, 2]], 100, axis=1).repeat(100, axis=0).astype("uint8")
    west, south, east, north = geopandas.GeoSeries([cells(-50, -50, 250, 150)], crs=CRS).to_crs(4326).total_bounds
    then = write_map(
        tmp_path / "then.tif", halves, crs="EPSG:4326", transform=from_bounds(west, south, east, north, 200, 100)
    )
    found = rs.areas(write_map(tmp_path / "now.tif", halves[:, ::-1]), since=then).to_dict()["change_matrix"]
    assert np.allclose(found["cells"], [[0, 100], [100, 0]], atol=1)


def test_a_class_that_vanished_keeps_its_row(tmp_path):
    array = np.array([[1, 2, 3]], "uint8")
    then = write_map(tmp_path / "then.tif", array, {1: "crop", 2: "forest", 3: "urban"})
    result = rs.areas(write_map(tmp_path / "now.tif", array, {1: "crop", 2: "forest", 3: "water"}), since=then)
    assert result.to_dict()["change"][-1] == {"from": "urban", "to": "water", "pixels": 1, "hectares": 0.01}
    assert "-100.0%" in repr(result)


def test_areas_agree_with_what_classify_printed(small):
    cover = rs.map_scene(small.image, small.training, small.map, reject=0.2)
    found = rs.areas(cover).hectares
    assert list(found) == ["crop", "forest", "water", "Unclassified"]
    assert list(found.values()) == pytest.approx(cover.census.hectares)


def test_mistakes(tmp_path):
    cover = write_map(tmp_path / "map.tif", noisy_pair()[0])
    far = write_map(tmp_path / "far.tif", noisy_pair()[0], transform=from_origin(600_000, 4_200_000, 10, 10))
    assert "no ground in common" in refusal("areas", cover, "--since", far)
    assert "Add --zones" in refusal("areas", cover, "-f", "name")
    assert "End it in .csv" in refusal("areas", cover, "-o", tmp_path / "areas.xlsx")


def test_a_legend_finds_named_classes_by_name_and_bare_ones_by_code(tmp_path):
    array, legend = np.array([[1, 2, 2, 3, 3, 3, 3]], "uint8"), tmp_path / "legend.csv"
    cover = write_map(tmp_path / "now.tif", array, {1: "crop", 2: "forest", 3: "water"})
    bare = write_map(tmp_path / "then.tif", 4 - array)
    legend.write_text("code,name\n1,water\n2,forest\n3,crop\n")
    found = rs.areas(cover, legend=legend, since=bare)
    assert found.hectares == {"crop": 0.01, "forest": 0.02, "water": 0.04}
    assert all(move["from"] == move["to"] for move in found.to_dict()["change"])
    strata = rs.design(cover, legend=legend).to_dict()["strata"]
    assert [(s["code"], s["name"], s["pixels"]) for s in strata] == [(1, "crop", 1), (2, "forest", 2), (3, "water", 4)]
    legend.write_text("code,name,parent\n3,forest,land\n4,crop,land\n")
    with pytest.warns(rs.RsclassifyWarning, match="lacks these, which stay: water"):
        assert rs.areas(cover, legend=legend).hectares == {"land": 0.03, "water": 0.04}


def test_other_codes_in_an_earlier_map_do_not_pass_for_change(tmp_path):
    array = noisy_pair()[0]
    named = write_map(tmp_path / "named.tif", array, {1: "crop", 2: "forest", 3: "water"})
    other = write_map(tmp_path / "other.tif", 4 - array)
    assert "--legend" in refusal("areas", named, "--since", other)
    assert "--legend" in refusal("areas", other, "--since", named)
    assert rs.areas(named, since=other, match="code").to_dict()["change"][0]["to"] == "water"
    with pytest.warns(rs.RsclassifyWarning, match="1 = crop, 2 = forest"):
        rs.areas(named, since=write_map(tmp_path / "same.tif", array))


def test_the_field_of_zones_tells_them_apart_and_is_named(tmp_path):
    fields = {"type": ["rural", "rural"], "area": [1.5, 2.5], "district": [11, 12]}
    zones = geopandas.GeoDataFrame(fields, geometry=[cells(0, 0, 30, 48), cells(30, 0, 60, 48)], crs=CRS)
    result = rs.areas(write_map(tmp_path / "map.tif", noisy_pair()[0]), zones=zones)
    assert (result.zones, result.to_dict()["zone_field"]) == (["11", "12"], "district")
    assert "'district'" in repr(result)


def test_a_class_named_unclassified_stays_apart_from_rejected_pixels(tmp_path):
    scene = write_raster(tmp_path / "scene.tif", stripes()[0])
    training = training_frame(["crop", "Unclassified", "water"])
    cover = rs.map_scene(scene, training, tmp_path / "map.tif", reject=0.2)
    names = ["crop", "Unclassified", "water", "(Unclassified)"]
    assert rs.areas(cover).hectares == pytest.approx(dict(zip(names, cover.census.hectares, strict=True)))
    assert rs.assess(cover, training, keep_training=True).matrix.overall_of_classified == 1


def test_a_map_and_its_areas_give_the_same_shares_of_the_ground(tmp_path):
    image, truth = (array.swapaxes(-1, -2) for array in stripes())
    place = {"crs": "EPSG:4326", "transform": from_origin(0, 70, 1, 1)}
    files = write_raster(tmp_path / "scene.tif", image, **place), write_raster(tmp_path / "truth.tif", truth, **place)
    cover = rs.map_scene(*files, tmp_path / "map.tif")
    own, counted = ([row[-1] for row in result.tables()[0].rows[:3]] for result in (cover, rs.areas(cover)))
    assert own == pytest.approx(counted) and own[0] < 0.6 * own[2]

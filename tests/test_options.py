import pytest

import rsclassify as rs
from rsclassify.options import Labelling, Reading


def test_only_paths_lose_what_stands_before_a_slash():
    texts = {"field": "LU/LC", "exclude_class": ["Grass/pasture?"]}
    assert Labelling(**texts, legend="/home/me/legend.csv").changed() == texts | {"legend": "legend.csv"}
    assert Reading(aoi="/home/me/area.gpkg").changed() == {"aoi": "area.gpkg"}


def test_inverting_no_mask_is_refused():
    with pytest.raises(rs.OptionError, match="Add --mask"):
        Reading(invert_mask=True)

"""Report what GDAL's validator says against some served rasters, and copy them through its reader."""

import json
import sys
from pathlib import Path

from osgeo import gdal
from osgeo_utils.samples.validate_cloud_optimized_geotiff import validate

gdal.UseExceptions()
given, faults = json.loads(sys.argv[1]), {}
for name in given["names"]:
    served = f"/vsicurl/{given['address']}/{name}"
    gdal.Translate(f"{given['folder']}/copy_{name}", served)
    warnings, errors, _ = validate(served, full_check=True)
    faults[name] = warnings + errors
Path(sys.argv[2]).write_text(json.dumps(faults))

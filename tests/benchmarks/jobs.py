"""What is timed. Each job is a bash line that reads the folder $SCENE and writes into the empty folder $WORK.

Every peer does the whole job, with equal priors and every training pixel: GeoTIFF and training areas in, map.tif out.
"""

import os
import re
import subprocess
import sys
from typing import NamedTuple


class Job(NamedTuple):
    name: str
    command: str
    renumbers_classes: bool = False


class Peer(NamedTuple):
    job: Job
    version_command: str


MAP = '"$PYTHON" -m rsclassify map --overwrite --quiet -o "$WORK/map.tif"'
MAP_SCENE = f'{MAP} "$SCENE/image.tif" -t "$SCENE/training.gpkg" -f code'
MAP_SAMPLE = f'{MAP} "$SCENE/scene.tif" -t "$SCENE/training.geojson" -f class'
EMPTY_CACHE = 'RSCLASSIFY_CACHE="$WORK/cache"'

TEXTBOOK = Job("rsclassify, labels only", f"{MAP_SCENE} --regularize none --no-posteriors")
VARIANTS = [
    Job("rsclassify, with posteriors", f"{MAP_SCENE} --regularize none"),
    Job("rsclassify, with posteriors, first run", f"{EMPTY_CACHE} {MAP_SCENE} --regularize none"),
]
START_UP = [
    Job("`rsclassify --help`", '"$PYTHON" -m rsclassify --help'),
    Job("The sample scene", MAP_SAMPLE),
    Job("The sample scene, first run", f"{EMPTY_CACHE} {MAP_SAMPLE}"),
]

WINDOWED = '"$PYTHON" -m tests.benchmarks.windowed {} "$SCENE" "$WORK/map.tif"'
PACKAGE_VERSION = '"$PYTHON" -c "import importlib.metadata as m; print(m.version(\'{}\'))"'
GRASS = """"${GRASS:-grass}" -c "$SCENE/image.tif" "$WORK/project" --exec bash -ec '
    r.in.gdal -k input="$SCENE/image.tif" output=band memory=2000
    r.in.gdal input="$SCENE/training.tif" output=training
    i.group group=all subgroup=all input=$(g.list raster pattern="band.*" separator=,)
    i.gensig trainingmap=training group=all subgroup=all signaturefile=model
    i.maxlik group=all subgroup=all signaturefile=model output=map
    r.out.gdal -c input=map output="$WORK/map.tif" type=Byte createopt=COMPRESS=DEFLATE'
"""
OTB = (
    'otbcli_TrainImagesClassifier -io.il "$SCENE/image.tif" -io.vd "$SCENE/training.gpkg" -sample.vfn code'
    ' -sample.mt -1 -sample.mv -1 -sample.bm 0 -sample.vtr 0 -classifier bayes -io.out "$WORK/model.txt" -ram 2000'
    ' && otbcli_ImageClassifier -in "$SCENE/image.tif" -model "$WORK/model.txt"'
    ' -out "$WORK/map.tif?&gdal:co:COMPRESS=DEFLATE" uint8 -ram 2000'
)
SAGA = (
    'saga_cmd -f=q imagery_classification 0 -GRIDS="$SCENE/image.tif" -TRAINING="$SCENE/training.gpkg"'
    ' -TRAINING_CLASS=code -METHOD=4 -CLASSES="$WORK/map.tif"'
)
PEERS = {
    "spy": Peer(Job("Spectral Python", WINDOWED.format("spy")), PACKAGE_VERSION.format("spectral")),
    "sklearn": Peer(Job("scikit-learn", WINDOWED.format("sklearn")), PACKAGE_VERSION.format("scikit-learn")),
    "grass": Peer(Job("GRASS", GRASS), '"${GRASS:-grass}" --config version'),
    # OTB exits with an error after printing its version.
    "otb": Peer(Job("Orfeo ToolBox", OTB), "otbcli_ImageClassifier -version 2>&1 | grep -i version"),
    "saga": Peer(Job("SAGA", SAGA, renumbers_classes=True), "saga_cmd --version"),
    "read": Peer(Job("Reading alone, with rasterio", WINDOWED.format("read")), PACKAGE_VERSION.format("rasterio")),
}


def find_peer(key: str) -> Job | None:
    """The peer's job, named with its version, or None if it is not installed."""
    job, version_command = PEERS[key]
    environment = {**os.environ, "PYTHON": sys.executable}
    answer = subprocess.run(["bash", "-c", version_command], env=environment, capture_output=True, text=True)
    version = re.search(r"\d+(\.\d+)+", answer.stdout)
    return job._replace(name=f"{job.name} {version[0]}") if version else None

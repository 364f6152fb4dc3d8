"""Classifying a scene: a job is checked whole before any output exists, then run window by window."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rasterio.windows import Window

from rsclassify.engine.encoding import output_contents, output_names
from rsclassify.engine.painting import Canvas, Painter
from rsclassify.engine.prior_maps import PriorMap
from rsclassify.engine.suitability import check_units, judge_fit, measure_fit
from rsclassify.engine.sweeping import sweep
from rsclassify.errors import warn
from rsclassify.geo.grid import grown, within
from rsclassify.geo.maps import Census, ClassMap
from rsclassify.geo.opening import as_scene
from rsclassify.geo.reader import Reader
from rsclassify.geo.scene import Scene, spooled
from rsclassify.geo.windows import Plan, plan_windows
from rsclassify.geo.writer import Destination, Writer, writing
from rsclassify.hashing import digest
from rsclassify.models.decision import Decision
from rsclassify.models.model import Model, as_model
from rsclassify.models.stakes import prior_raster
from rsclassify.options import Deciding, Reading, Running, Writing, check_keywords
from rsclassify.pool import Progress, Resources, usable_cores
from rsclassify.rules import check_rules
from rsclassify.staging import PathLike

Painted = tuple[dict[str, np.ndarray], np.ndarray, Counter[str]]  # arrays, tally, and pixels removed by reason


def classify(
    scene: Any, model: Model | PathLike, output: PathLike, progress: Progress | None = None, **options: Any
) -> ClassMap:
    """Write the map of a `Scene`, or of what `open_scene` takes, and its companions.

    The options are those of `Deciding`, `Writing` and `Running`, and for paths also of `Reading`.
    """
    check_keywords(options, Reading, Deciding, Writing, Running)
    deciding, wanted, resources = Deciding.pick(options), Writing.pick(options), Resources.of(Running.pick(options))
    destination = Destination.of(output, wanted, [model, deciding.priors, deciding.loss])
    model = as_model(model)
    check_rules(model.method, deciding, len(model.legend.merged), wanted)
    scene = as_scene(scene, options)
    destination = replace(destination, inputs=(*destination.inputs, *scene.files, model.prior_raster))
    destination.check(output_names(model.method, wanted))
    with spooled(scene) as scene:
        return Job.of(scene, model, deciding, wanted).vetted(resources).run(destination, resources, progress)


@dataclass(frozen=True, eq=False)
class Job:
    """All that decides a map's pixels. It can go to another process, unless its scene has a spool."""

    scene: Scene  # with the model's bands
    painter: Painter
    prior_map: PriorMap | None
    settings: dict[str, Any]
    poor_fit: bool = False

    @classmethod
    def of(cls, scene: Scene, model: Model, deciding: Deciding, wanted: Writing) -> Job:
        """From options that have passed `check_rules`."""
        scene = scene.with_bands(model.bands)
        if not deciding.allow_mismatch:
            check_units(scene, model)
        decision = Decision.of(model, deciding)
        raster = prior_raster(deciding, model.prior_raster)
        prior_map = PriorMap.open(raster, scene, model.legend, deciding.prior_mix) if raster else None
        painter = Painter(decision, output_contents(decision, wanted), scene.scale, scene.offset)
        given = scene.reading.changed() | deciding.changed() | replace(wanted, overwrite=False).changed()
        return cls(scene, painter, prior_map, {"image": scene.name, "method": model.method, **model.settings, **given})

    @property
    def model(self) -> Model:
        return self.painter.decision.model

    @property
    def fingerprint(self) -> str:
        """Of the model, the input, and every setting that changes the outputs."""
        decision = self.painter.decision
        stakes = decision.priors.tolist(), None if decision.loss is None else decision.loss.tolist()
        facts = stakes, self.prior_map and self.prior_map.scene.fingerprint, sorted(self.settings.items())
        return f"{self.model.fingerprint}-{self.scene.fingerprint}-{digest(facts)}"

    def vetted(self, resources: Resources) -> Job:
        """Once a sample of the scene has been found near enough to the model's classes."""
        fit = measure_fit(self.scene, self.model, resources.workers)
        if fit:
            judge_fit(fit, self.scene.name, self.painter.decision.rules.allow_mismatch)
        return replace(self, poor_fit=bool(fit and (fit.poor or fit.gross)))

    def plan(self, resources: Resources) -> Plan:
        extra = 24 * len(self.model.legend) if self.prior_map else 0
        return plan_windows(Reader(self.scene), resources, self.painter.pixel_bytes + extra, self.painter.halo)

    def run(self, destination: Destination, resources: Resources, progress: Progress | None = None) -> ClassMap:
        plan = self.plan(resources)
        with writing(destination, plan.grid, self.painter.contents, plan.tile, resources.workers) as writer:
            counts = self.fill(writer.pack, writer.write, plan, resources, progress)
            return self.conclude(destination, writer, *counts)

    def fill[Outcome](
        self,
        pack: Callable[[Window, Mapping[str, np.ndarray]], Outcome],
        write: Callable[[Outcome], object],
        windows: Iterable[Window],
        resources: Resources,
        progress: Progress | None = None,
    ) -> tuple[np.ndarray, Counter[str]]:
        """Paint and pack windows on the workers, and write them in order. Returns the tally and the pixels removed."""

        def work(window: Window) -> tuple[Outcome, np.ndarray, Counter[str]]:
            arrays, counts, lost = self.paint(reader, priors, window)
            return pack(window, arrays), counts, lost

        tally, removed = np.zeros((2, len(self.painter.decision.values))), Counter[str]()
        with ExitStack() as stack:
            share = min(resources.workers / usable_cores(), 1)  # other scenes of a batch have the other cores
            scene = stack.enter_context(spooled(self.scene, share))
            assert scene.spool
            scene.spool.begin_last_pass()
            reader = stack.enter_context(Reader(scene, resources.cache))
            priors = (
                stack.enter_context(Reader(self.prior_map.scene, resources.memory // 8)) if self.prior_map else None
            )
            with sweep(work, windows, self.scene.grid, resources.workers, progress, "Classifying") as outcomes:
                for packed, counts, lost in outcomes:
                    write(packed)
                    tally += counts
                    removed.update(lost)
        return tally, removed

    def paint(self, reader: Reader, prior_reader: Reader | None, window: Window) -> Painted:
        around = grown(window, self.painter.halo)
        block = reader.read(around)
        priors = self.prior_map.priors(prior_reader.read(around)) if self.prior_map and prior_reader else None
        corner = self.scene.window.row_off + window.row_off, self.scene.window.col_off + window.col_off
        hectares = self.scene.grid.pixel_hectares(window)
        canvas = Canvas(block.stored, block.valid, corner, priors)
        arrays, tally = self.painter.paint(canvas, hectares if isinstance(hectares, np.ndarray) else None)
        lost = {why: int(np.count_nonzero(found[within(window, around)])) for why, found in block.removed.items()}
        return arrays, tally, Counter(lost)

    def conclude(self, destination: Destination, writer: Writer, tally: np.ndarray, removed: Counter[str]) -> ClassMap:
        legend, grid = self.painter.decision.legend, self.scene.grid
        _, nodata, unclassified = legend.storage
        record = self.fingerprint, self.settings, self.poor_fit, tuple(filter(None, self.painter.contents))
        cover = ClassMap(destination.path, grid, legend, nodata, unclassified, Census.of(grid, tally, removed), *record)
        cover.sign(writer, self.model.footprints)
        if not tally[0].any():
            warn(
                f"{self.scene.name} has no valid pixel, so its map is all nodata. See its masks with `rsclassify info`."
            )
        return cover

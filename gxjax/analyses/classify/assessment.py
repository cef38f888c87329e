"""From the outcome over a grid to one setting, and the table of each class's rates there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.classify.classifier import Classifier, Outcome, Setting
from gxjax.analyses.classify.concentration import concentration
from gxjax.analyses.classify.markers import Markers
from gxjax.analyses.classify.rates import Checks, check_class, class_rates
from gxjax.analyses.classify.spurious import Spurious, count_decoys, fringe_share
from gxjax.analyses.classify.tuning import Choice, choose
from gxjax.methods.classify.vote import NO_CLASS

# The decoys that choose a setting are not those that judge it.
_JUDGING, _CHOOSING = 1, 2


@dataclass(frozen=True)
class Assessment:
    classifier: Classifier
    markers: Markers
    outcome: Outcome

    def tuned(self, name: str) -> Choice:
        code, grid = self.markers.classes.index(name), self.classifier.grid
        decoys = self._decoys(_CHOOSING)
        finds = [self._spurious(setting, decoys)[code] for setting in grid.settings]
        checks = self._checks(code, np.column_stack(list(map(self._marker_calls, grid.settings))))
        return choose(grid, checks, Spurious._make(np.transpose(finds)), self.classifier.options)

    def classes(self, setting: Setting, optimism: tuple[float, float]) -> pd.DataFrame:
        """`optimism` belongs to the class that was tuned."""
        pool, options, genes = self.classifier.pool, self.classifier.options, self.markers.genes
        calls = self.classifier.calls(self.outcome, setting).codes
        marker_calls = self._marker_calls(setting)[:, None]
        voting = pool.profiles.codes[pool.markers[: pool.ends[setting.level]]]
        records = []
        for code, finds in enumerate(self._spurious(setting, self._decoys(_JUDGING))):
            name, found = self.markers.classes[code], pool.rows[pool.is_blank & (calls == code)]
            own = self._marker_rows[self.markers.codes[self._marker_rows] == code]
            luck = optimism if name == options.tune else (0, 0)
            records.append(
                {"class": name, "assigned": len(found)}
                | class_rates(self._checks(code, marker_calls), finds, luck)
                | {
                    "assigned_genes": len(np.unique(genes[found])),
                    "markers": len(own),
                    "marker_genes": len(np.unique(genes[own])),
                    "voters": np.count_nonzero(voting == code),
                    "control": name in options.controls,
                }
                | concentration(self.classifier.changes, own, genes[own])
            )
        return pd.DataFrame(records)

    def _spurious(self, setting: Setting, decoys: list[Outcome]) -> list[Spurious]:
        """For each class."""
        classifier, pool, n_classes = (
            self.classifier,
            self.classifier.pool,
            len(self.markers.classes),
        )
        by_chance = classifier.grid.cuts[setting.cut] * pool.blanks(setting.level).sum()
        blanks = classifier.calls(self._blanks, setting)
        finds = [blanks.r_max[blanks.codes == code] for code in range(n_classes)]
        if not decoys:
            return [Spurious(len(found), by_chance, np.nan, np.nan, np.nan) for found in finds]
        counts = count_decoys(
            blanks, [classifier.calls(copy, setting) for copy in decoys], n_classes
        )
        calls, records = classifier.calls(self.outcome, setting), []
        for code, found in enumerate(finds):
            recovered = (calls.codes == code) & (pool.profiles.codes == code)
            n_genes = len(np.unique(pool.profiles.owners[recovered]))
            fringe = fringe_share(found, calls.r_max[recovered], n_genes)
            records.append(Spurious(len(found), by_chance, counts[code], *fringe))
        return records

    def _decoys(self, stream: int) -> list[Outcome]:
        grid, options = self.classifier.grid, self.classifier.options
        if options.as_published:
            return []
        given = Setting(-1, grid.sizes.index(options.n_neighbours), grid.cuts.index(options.p0))
        codes = self.classifier.calls(self._blanks, given).codes
        found = (codes >= 0) & ~np.isin(codes, self.markers.controls)
        return self.classifier.run_decoys(found, stream)

    @cached_property
    def _blanks(self) -> Outcome:
        return self.outcome.at(self.classifier.pool.is_blank)

    @cached_property
    def _marker_rows(self) -> NDArray[np.intp]:
        """All of them, since those that change too little count against the sensitivity."""
        return self.classifier.changes.study.in_name_order(self.markers.codes != NO_CLASS)

    @cached_property
    def _marker_places(self) -> NDArray[np.intp]:
        """In the pool, or −1."""
        return pd.Index(self.classifier.pool.rows).get_indexer(self._marker_rows)

    def _marker_calls(self, setting: Setting) -> NDArray[np.int32]:
        calls = self.classifier.calls(self.outcome, setting).codes
        return np.where(self._marker_places < 0, NO_CLASS, calls[self._marker_places])

    def _checks(self, code: int, calls: NDArray[np.int32]) -> Checks:
        rows = self._marker_rows
        return check_class(code, calls, self.markers.codes[rows], self.markers.genes[rows])

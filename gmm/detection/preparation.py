"""What each partition of the training rows goes through before EM sees it, and the report of it."""

from dataclasses import dataclass, replace

import numpy as np

from gmm.arrays import Flags, Floats, Integers
from gmm.data.rows import Partitioned, Rows
from gmm.detection.baseline.terms import Baseline
from gmm.detection.report import LISTED_ROWS, Report, SetAside, fit_fields
from gmm.detection.roles import Roles
from gmm.detection.screening import Screen
from gmm.fitting.result import Fit
from gmm.options import Criterion


@dataclass(frozen=True)
class Preparation:
    roles: Roles
    baseline: Baseline
    screen: Screen

    def apply(self, rows: Rows) -> Rows:
        """What the baseline leaves of the rows that are not set aside."""
        values, _, kept, _ = self._screened(rows)
        rows = replace(rows, values=values, schema=self.roles.features)
        return rows if kept.all() else rows[kept]

    def report(self, data: Partitioned, fit: Fit, floor: Floats, criterion: Criterion) -> Report:
        """Of a `fit` to the prepared `data`. It takes a pass, since `apply` returns only rows."""
        log_jacobians, empty, labelled, rejections = zip(*data.map(self._tally), strict=True)
        rejected = np.concatenate(rejections)
        return Report(
            **fit_fields(fit, sum(log_jacobians)),
            floor=floor.tolist(),
            criterion=criterion,
            set_aside=SetAside(
                n_rows=len(rejected) + sum(labelled),
                n_rejected=len(rejected),
                rows=rejected[:LISTED_ROWS].tolist(),
            ),
            contamination=len(rejected) / data.size[0],
            empty_share=sum(empty) / (sum(empty) + fit.n_rows),
            warnings=[],
        )

    def _tally(self, rows: Rows) -> tuple[float, float, int, Integers]:
        """The kept rows' log-Jacobian, the empty ones' weight, the labelled, and the rejected."""
        _, log_jacobian, kept, rejected = self._screened(rows)
        weights, labelled = rows.frequencies, self.roles.labelled(rows.values)
        total = 0.0 if log_jacobian is None else float(log_jacobian @ (weights * kept))
        empty = float(weights @ ~(kept | rejected | labelled))
        return total, empty, int(labelled.sum()), rows.first_row + np.flatnonzero(rejected)

    def _screened(self, rows: Rows) -> tuple[Floats, Floats | None, Flags, Flags]:
        """The baseline's result, the rows that are kept, and those that the screen rejects."""
        values, log_jacobian = self.baseline.forward(self.roles.select(rows).values)
        usable, passes = self.roles.usable(rows.values), self.screen.passes(values)
        return values, log_jacobian, usable & passes, usable & ~passes

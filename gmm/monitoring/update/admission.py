"""Which rows of a batch an update learns from."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gmm.arrays import Flags, Floats
from gmm.data.rows import Rows
from gmm.detection import screening
from gmm.detection.transforms import Transforms
from gmm.monitoring.update.learner import MOST_ROWS, Learner

if TYPE_CHECKING:
    from gmm.detector import Detector

_STAND_INS = 2000  # draws that show the screen where the old rows lay
_SUSPECT = 0.01  # the p-value up to which a row may be contamination
_REMOTE = 1e-4  # normal rows under this p-value are too few to change the false-alarm rate


def admit(
    learner: Learner, rows: Rows, p_values: Floats, kept: float
) -> tuple[Flags, Flags, list[str]]:
    """The rows to fit, those too clearly abnormal to calibrate on, and warnings."""
    old, warnings = learner.old, []
    unheard_of = p_values < max(0.1 / old.calibration.n_units, _REMOTE)
    gross = unheard_of & ~_screen(old, rows, kept).passes(rows.values)
    order = np.argsort(p_values, kind="stable")
    weights, suspect = rows.frequencies[order], np.empty(len(rows), bool)
    suspect[order] = weights.cumsum() - weights < old.options.contamination * weights.sum() - 1e-9
    rejected = gross | suspect & unheard_of
    fitted = ~(rejected | suspect & (p_values <= _SUSPECT))
    if gross.any() and not old.options.contamination:
        warnings.append(f"{gross.sum()} row(s) with wild values were set aside; see set_aside")

    if not (strangers := fitted & _strangers(old, rows, p_values, unheard_of)).any():
        return fitted, rejected, warnings
    # Left in the calibration, rows that stay improbable would drag the threshold out to them.
    aside = not _can_learn(learner, rows[fitted], rows[strangers])
    if np.average(strangers, weights=rows.frequencies) > 3 * _REMOTE:
        fate = "were set aside" if aside else "have stretched the components"
        warnings.append(
            f"{strangers.sum()} row(s) lie far from all earlier ones, and {fate}. "
            "If they are normal, train anew: an update adds no component"
        )
    return fitted & ~(strangers & aside), rejected | strangers & aside, warnings


def _screen(old: "Detector", rows: Rows, kept: float) -> screening.Screen:
    draws = old.mixture.sample(1 + int(kept * min(old.calibration.n_units, _STAND_INS)), 0)[0]
    step = -(-len(rows) // MOST_ROWS)
    return screening.against_gross(Rows(np.vstack([draws, rows.values[::step]]), rows.schema))


def _has_new_level(old: "Detector", rows: Rows) -> Flags:
    found = np.zeros(len(rows), bool)
    for j in old.schema.n_levels:
        cells = rows.values[:, j]
        found |= ~np.isnan(cells) & ~np.isin(cells, old.summaries[j].values)
    return found


def _strangers(old: "Detector", rows: Rows, p_values: Floats, unheard_of: Flags) -> Flags:
    """Far rows that are neither chance nor the end of a tail that has widened as a whole."""
    n_units = old.calibration.n_units
    units = rows.frequencies * n_units / old.report.n_rows
    far = unheard_of & ~_has_new_level(old, rows)
    fringe = ~unheard_of & (p_values <= _SUSPECT)
    # Both allowances are three times the expected count, plus a few rows for small batches.
    widening = units @ fringe - 4 - 3 * _SUSPECT * units.sum()
    if units @ far < widening:
        return np.zeros_like(far)
    by_chance = units @ far <= 3 + 3 * units.sum() / n_units
    return far & (p_values < _REMOTE) if by_chance else far


def _can_learn(learner: Learner, rows: Rows, strangers: Rows) -> bool:
    """Whether a fit to `rows` would make most of the strangers nearly as likely as old rows."""
    mixture = learner.fit(rows, tol=1e-3).mixture
    trial = replace(learner.old, mixture=mixture, transforms=Transforms(rows.schema, {}))
    learned = trial.score(strangers.values).p_value > _SUSPECT / 10
    return bool(np.average(learned, weights=strangers.frequencies) > 0.5)

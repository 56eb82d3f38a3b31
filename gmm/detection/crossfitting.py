"""Stage 3: fit the views, once without each fold and once to all rows."""

from dataclasses import replace

import numpy as np

from gmm.arrays import Floats
from gmm.data.units import FOLDS
from gmm.detection import ensembles
from gmm.detection.options import DetectorOptions
from gmm.detection.sample import Sample
from gmm.detection.summaries import spread
from gmm.detection.views import Views, find_limits
from gmm.fitting.fitter import Fitter
from gmm.model.mixture import Mixture


def by_fold(
    fitter: Fitter,
    mixture: Mixture,
    sample: Sample,
    sides: Floats,
    options: DetectorOptions,
    rng: np.random.Generator,
) -> list[Views]:
    """For each fold the views that have not seen it, and last those of all rows."""
    rows, folds, columns = sample.rows, sample.units.folds, fitter.columns
    others = [folds != f if (folds != f).any() else folds == f for f in range(FOLDS)]
    if options.flag_by == "density":  # alone, the mixture is worth a new search for each fold
        k, order = mixture.n_components, rng.permutation(len(rows))
        mixtures = [fitter.refit(rows[order[at[order]]], k, mixture.structure) for at in others]
        return [Views(each, sides) for each in [*mixtures, mixture]]

    regularizer = replace(
        fitter.regularizer, strength=options.regularization or "auto", least_rows=0.01
    )
    sums = ensembles.fold_sums(mixture, fitter.counted(rows), folds)[:FOLDS]
    mixtures = [regularizer.objective(x, mixture.structure).maximize(x, mixture) for x in sums]
    deviations = np.sqrt(columns.variances)
    spreads = [spread(rows.values[:, j]) for j in columns.numeric]
    fine = ensembles.cross_fit(
        ensembles.FINE_RECIPE,
        rows,
        folds,
        np.maximum(spreads, columns.steps + 1e-9 * deviations),
        rng,
    )
    coarse = ensembles.cross_fit(
        ensembles.COARSE_RECIPE, rows, folds, np.maximum(deviations, columns.steps), rng
    )
    limits = [
        find_limits(sample.given[at], rows.frequencies[at], columns.numeric, len(sides))
        for at in [*others, np.ones(len(rows), bool)]
    ]
    return [
        Views(each, sides, pair, ends)
        for each, *pair, ends in zip([*mixtures, mixture], fine, coarse, limits, strict=True)
    ]

"""`fit`: choose a start on a sample of the rows, then run EM on all of them."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from gmm import threads
from gmm.arrays import Integers
from gmm.data.columns import Columns
from gmm.data.inputs import as_partitioned
from gmm.data.rows import Partitioned, Rows
from gmm.data.schema import Schema
from gmm.data.units import count_distinct, independent_units, shuffled, worth
from gmm.errors import DataError, OptionError
from gmm.fitting import em
from gmm.fitting.em import Progress, State, no_progress
from gmm.fitting.regularization import Regularizer
from gmm.fitting.search import starts
from gmm.fitting.search.moves import Search
from gmm.fitting.selection import criteria, ladder
from gmm.fitting.selection.ladder import Candidate
from gmm.model import structures
from gmm.model.mixture import Mixture
from gmm.model.structures import Structure
from gmm.options import FitOptions, Start, StartMethod


@dataclass(frozen=True)
class Fit:
    mixture: Mixture
    trace: list[float]  # the log-likelihood at the start of the final run and after each iteration
    converged: bool
    n_rows: float  # the total weight
    regularization: float
    candidates: list[Candidate]  # empty unless there was a choice

    @property
    def log_likelihood(self) -> float:
        return self.trace[-1]

    @property
    def n_iter(self) -> int:
        return len(self.trace) - 1

    @property
    def bic(self) -> float:
        return criteria.bic(self.log_likelihood, self.mixture.n_parameters, self.n_rows)

    @property
    def aic(self) -> float:
        return criteria.aic(self.log_likelihood, self.mixture.n_parameters)


def fit(
    X: Any,
    sample_weight: Any = None,
    *,
    schema: Schema | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Fit:
    """Fit a mixture to the rows of X, in which NaN is a missing cell. See `FitOptions`."""
    settings = FitOptions.parse(options)
    data = as_partitioned(X, schema, sample_weight)
    with threads.serial_blas():
        sample = data.draw(sample_size(settings), settings.seed)
        return Fitter(sample, settings, progress or no_progress).fit(data)


def sample_size(options: FitOptions) -> int:
    """Enough rows to show every component that the search is to find."""
    if options.n_components == "auto":
        return 65_536
    return max(16_384, 512 * int(np.max(options.n_components)))


@dataclass(frozen=True)
class Policy:
    """How "auto" options are resolved."""

    most_components: int = 64
    doubt: float = 0  # see `Judge`
    tolerance: float = Regularizer.tolerance
    least_share: float = Regularizer.least_share
    count_units: bool = False  # whether copies of a row, and a group's rows, are one observation


class Fitter:
    """Fits mixtures with one set of options, searching on one sample."""

    def __init__(
        self,
        sample: Rows,
        options: FitOptions,
        progress: Progress = no_progress,
        policy: Policy = Policy(),
        columns: Columns | None = None,
    ) -> None:
        self.options, self.progress, self.policy = options, progress, policy
        self.rng = np.random.default_rng(options.seed)
        self.columns = columns or Columns.of(sample)
        self.sample = shuffled(sample, self.columns, self.rng)
        fixed = {}
        if isinstance(options.init, Start):
            given = self._given(options.init)
            parts = {"weights": given.weights, "means": given.means, "covariances": given.blocks}
            fixed = {name: part for name, part in parts.items() if name in options.fixed}
        self.regularizer = Regularizer(
            self.columns,
            options.regularization,
            options.prior,
            policy.tolerance,
            policy.least_share,
            fixed=fixed,
        )
        self.stage, self._moves = "search", itertools.count(1)
        named = isinstance(options.init, str) and options.init != "auto"
        self._method = cast(StartMethod, options.init) if named else None
        self._row_weight = 1.0  # of one observation in the sample
        if policy.count_units:
            by_weights = worth(np.arange(len(self.sample)), self.sample.frequencies)
            n_units = min(by_weights, independent_units(self.sample, self.columns).max() + 1)
            if self.sample.size[1] > 1.2 * n_units:  # a few equal rows are chance
                self._row_weight = self.sample.size[1] / n_units

    def fit(self, data: Partitioned) -> Fit:
        """Search on the sample, then converge on `data`, which it was drawn from."""
        options = self.options
        if isinstance(options.init, Start):
            return self.converge(self._given(options.init), data)
        sizes, kinds = self._sizes(), self._structures()
        rows = self.counted(self.sample[: sample_size(options)])
        found, candidates = None, list[Candidate]()
        if isinstance(sizes, int) or len(sizes) * len(kinds) > 1:
            doubt = self.policy.doubt if isinstance(sizes, int) else 0
            judge = criteria.Judge(options.criterion, rows, self.columns, doubt)
            found, candidates = ladder.select(judge, self.searcher, kinds, sizes, self._method)
            sizes, kinds = [found.n_components], [found.structure]

        search = self.searcher(rows, kinds[0])
        states = (
            [search.improved(search.settle(search.rows.statistics(found)), 0.4)] if found else []
        )
        while len(states) < options.n_init:
            state = self._fresh(search, sizes[0])
            states.append(state if self._method else search.improved(state, 3))
        start = max(states, key=search.merit).mixture
        if data.size[0] > 2 * len(rows):  # slow convergence is cheaper on the sample
            start = search.settle(search.rows.statistics(start), steps=100, tol=1e-6).mixture
        result = self.converge(start, data)
        mixture = result.mixture.reordered(_by_mean(result.mixture))
        return replace(result, mixture=mixture, candidates=candidates)

    def refit(self, rows: Rows, k: int, structure: Structure) -> Mixture:
        """A quick fit of a chosen size to some of the sample, knowing nothing of the rest."""
        rows, init = self.counted(rows), self.options.init
        if isinstance(init, Start) and len(init.weights) == k:
            start = self._given(init)
        else:
            search = self.searcher(rows[: 1024 * k], structure)
            start = self._fresh(search, min(k, self.count_distinct(search.rows))).mixture
        search = self._search(rows, structure)
        return search.settle(rows.statistics(start), steps=50, tol=5e-4).mixture

    def survey(self, rows: Rows, most: int) -> Mixture:
        """A quick look at the main clusters in some of the sample, whatever the options ask for."""
        rows = self.counted(rows)
        judge = criteria.Judge("bic", rows, self.columns, 0)
        most = max(1, min(most, self.count_distinct(rows), int(rows.size[1] / 5)))
        return ladder.select(judge, self.searcher, [structures.structure("full")], most, None)[0]

    def counted(self, rows: Rows) -> Rows:
        """Rows of the sample, weighted so that one observation weighs 1."""
        return rows if self._row_weight == 1 else rows.weighted(rows.frequencies / self._row_weight)

    def count_distinct(self, rows: Rows) -> int:
        return count_distinct(rows, self.columns)

    def searcher(self, rows: Rows, structure: Structure) -> Search:
        return self._search(self.columns.dequantized(rows, self.rng), structure, floored=False)

    def _search(self, rows: Rows, structure: Structure, floored: bool = True) -> Search:
        """A search always keeps a little regularisation, so that no trial collapses."""
        strength = self.regularizer.strength or "auto"
        regularizer = replace(self.regularizer, strength=strength, least_rows=0.01, floored=floored)
        return Search(rows, structure, regularizer, self.rng, self._report)

    def _fresh(self, search: Search, k: int) -> State:
        state = (
            search.started(self._method, k) if self._method else search.resized(search.single(), k)
        )
        return search.settle(state.statistics)

    def _report(self, log_likelihood: float) -> None:
        self.progress(self.stage, next(self._moves), log_likelihood)

    def converge(self, start: Mixture, data: Partitioned) -> Fit:
        """The final run."""
        options, (n_rows, total) = self.options, data.size
        row_weight = min(1, total / n_rows)
        if self.policy.count_units:  # the sample may be reweighted, or written out
            row_weight = (
                self._row_weight * total / self.sample.size[1] * min(1, len(self.sample) / n_rows)
            )
        regularizer = replace(self.regularizer, row_weight=row_weight)
        if n_rows > len(self.sample) and regularizer.strength not in (0, "auto"):
            regularizer = replace(regularizer, columns=self._measured(data))
        statistics = data.statistics(start)
        if not statistics.log_likelihood > -1e250:
            raise DataError("some rows are too far from the others to fit; remove or correct them")
        objective = regularizer.objective(statistics, start.structure)
        strength = regularizer.share(statistics, start.structure)
        tol = min(max((n_rows / 1e7) ** 2, 1e-11), 1e-6) if options.tol == "auto" else options.tol
        state = State.of(start, statistics, objective)
        outcome = em.converge(state, data, objective, options, tol, self.progress)
        return Fit(*outcome, total, strength, [])

    def _measured(self, data: Partitioned) -> Columns:
        """The columns, with variances from all rows rather than the sample."""
        statistics = data.statistics(starts.independent(self.columns, structures.structure("diag")))
        variances = np.maximum(statistics.scatter[0] / statistics.counts[0], self.columns.floor)
        return replace(self.columns, variances=variances)

    def _structures(self) -> list[Structure]:
        return structures.candidates(self.options.covariance_type)

    def _sizes(self) -> list[int] | int:
        """The numbers of components to try, or the most that an open search may reach."""
        wanted, distinct = self.options.n_components, self.count_distinct(self.sample)
        if wanted == "auto":
            room = int(self.sample.size[1] / self._row_weight / 5)
            return max(1, min(self.policy.most_components, distinct, room))
        sizes = sorted(set(wanted if isinstance(wanted, list) else [wanted]))
        if sizes[0] > distinct:
            raise DataError(
                f"n_components is {sizes[0]}, but there are only {distinct} distinct rows; "
                'lower it, or use "auto"'
            )
        return [k for k in sizes if k <= distinct]

    def _given(self, start: Start) -> Mixture:
        options = self.options
        name = start.covariance_type or options.covariance_type
        if name == "auto" or isinstance(name, list):
            raise OptionError("init: a given mixture needs one covariance_type")
        if "covariance_type" in options.model_fields_set and options.covariance_type != name:
            raise OptionError(f"init is {name}, but covariance_type is {options.covariance_type}")
        if options.n_components not in ("auto", len(start.weights), [len(start.weights)]):
            raise OptionError(f"init has {len(start.weights)} components, unlike n_components")
        try:
            return Mixture(
                start.weights,
                start.means,
                start.covariances,
                name,
                start.categories,
                self.sample.schema,
            )
        except OptionError as error:
            raise OptionError(f"init: {error}") from None


def _by_mean(mixture: Mixture) -> Integers:
    """The canonical order. Means that differ only by rounding tie, and the next column decides."""
    scores = (mixture.means - mixture.means[0]) / np.sqrt(mixture.variances.min(axis=0))
    keys = np.hstack([scores, *(-table for table in mixture.categories.values())])
    return np.lexsort(keys.round(6).T[::-1])

"""`fit`: choose a start on a sample of the rows, then run EM on all of them."""

import functools
import itertools
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Never, cast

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
from gmm.fitting.adjusted import Adjusted
from gmm.fitting.em import Progress, State, no_progress
from gmm.fitting.regularization import Regularizer
from gmm.fitting.search import degeneracies, starts
from gmm.fitting.search.moves import Search
from gmm.fitting.selection import criteria
from gmm.fitting.selection.sizes import Candidate, SizeSearch
from gmm.fitting.variational import Posterior, Variational
from gmm.model import structures
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics
from gmm.model.structures import Structure
from gmm.options import FitOptions, Prior, Start, StartMethod

_FEW_ROWS = 2000  # below this, optima abound and a nat matters
_ROWS_A_PARAMETER = 3  # with fewer for one full component, BIC overlooks even distant clusters
_CHEAP_PASS = 2**23  # rows × columns², up to which a search can afford many starts
_STRAY_ROWS = 5  # a component of no more rows than this, and
_STRAY_SHARE = 0.1  # of at most this share of the average weight, is spent on outliers


@dataclass(frozen=True)
class Fit:
    """What `fit` returns."""

    mixture: Mixture
    trace: list[float]  # the log-likelihood at the start of the final run and after each iteration
    converged: bool
    n_rows: float  # the total weight
    regularization: float
    candidates: list[Candidate]  # empty unless there was a choice
    posterior: Posterior | None = None  # of a variational fit, with its empty components
    slack: float = 0.0  # a variational `trace` is a lower bound, which ends this far below

    @property
    def log_likelihood(self) -> float:
        return self.trace[-1] + self.slack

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
    n_components: int | Sequence[int] | str = "auto",
    covariance_type: str | Sequence[str] | None = None,
    method: str = "em",
    criterion: str = "bic",
    init: str | Mixture | Mapping[str, Any] = "auto",
    fixed: Collection[str] = (),
    regularization: float | str = "auto",
    prior: Mapping[str, Any] | None = None,
    n_init: int = 1,
    max_iter: int = 1000,
    tol: float | str = "auto",
    seed: int = 0,
    accelerate: bool = True,
    schema: Schema | None = None,
    progress: Progress | None = None,
    **unknown: Never,
) -> Fit:
    """Fit a Gaussian mixture to the rows of X.

    Parameters
    ----------
    X : (n, columns) array, DataFrame, dict of columns, or Dask collection
        NaN is a missing cell. Text and categorical columns are categories.
    sample_weight : (n,), optional
        Frequencies: a weight of 3 is three such rows.
    n_components : "auto", a number K, or a list of candidates
    covariance_type : a structure, a list of candidates, or "auto" for all 14
        "full", "tied", "diag", "spherical", or one of mclust's codes from "EII" to "VVV". The
        default is "full"; but if K is "auto" and rows are few, it compares those free of units.
    method : "em" or "variational"
        A variational fit takes `n_components` as an upper bound, and drops empty components.
    criterion : "bic", "aic", "icl", "heldout", "silhouette" or "js"
        How candidates are compared.
    init : "auto", a kind of start, or a mixture
        "auto" searches. The kinds are "kmeans", "k-means++", "random", "random_from_data" and
        "agglomerative". EM starts exactly at a `Mixture`, or at a dict of `weights` (K,), `means`
        (K, d) and `covariances`.
    fixed : any of "weights", "means" and "covariances"
        The parameters of the mixture in `init` that EM must leave alone.
    regularization : "auto" or a number
        The share of each column's variance that is added to it. 0 is exact maximum likelihood.
    prior : dict, optional
        Any of `weight_concentration`, `weight_prior`, `mean` (d,), `mean_precision`,
        `degrees_of_freedom` and `scale` (d, d) or (d,). See `gmm.options.Prior`.
    n_init : int
        Independent searches, of which the best is kept.
    max_iter : int
        The most iterations of the final run.
    tol : "auto" or a number
        Stop when less than this is left to gain, in nats a row. 0 runs `max_iter` iterations.
    seed : int
        The seed of every random choice.
    accelerate : bool
        False takes textbook EM steps.
    schema : Schema, optional
        Names an array's columns, and the levels of the categorical ones.
    progress : callable, optional
        Is told the stage, the iteration and the log-likelihood, and may raise to stop the fit.
    """
    given = locals()
    named = {name: given[name] for name in FitOptions.model_fields if given[name] is not None}
    options = FitOptions.parse(named | unknown)
    data = as_partitioned(X, schema, sample_weight)
    with threads.serial_blas():
        result = Fitter.of(data, options, progress).fit(data)
    if isinstance(options.n_components, int) and isinstance(options.init, str) and method == "em":
        for message in _strays(result.mixture, data):
            warnings.warn(message, stacklevel=2)
    return result


def _strays(mixture: Mixture, data: Partitioned) -> list[str]:
    """A warning for each of the components asked for that went to a few outlying rows."""
    limit = min(_STRAY_ROWS / data.size[0], _STRAY_SHARE / mixture.n_components)
    messages = []
    for k in np.flatnonzero(mixture.weights <= limit * 1.01).tolist():
        rows = np.concatenate(list(data.map(functools.partial(_members, mixture, k))))
        if 0 < len(rows) <= _STRAY_ROWS:
            messages.append(
                f"component {k} holds only row{'s' * (len(rows) > 1)} {', '.join(map(str, rows))} "
                "(counting from 0), far from the others; leave outliers out, or raise n_components"
            )
    return messages


def _members(mixture: Mixture, k: int, rows: Rows) -> Integers:
    owned = mixture.score(rows.values).responsibilities[:, k] > 0.5
    return rows.first_row + np.flatnonzero(owned & (rows.frequencies > 0))


def sample_size(options: FitOptions) -> int:
    """Enough rows to show every component that the search is to find."""
    if options.n_components == "auto":
        return 65_536
    return max(16_384, 512 * int(np.max(options.n_components)))


@dataclass(frozen=True)
class Policy:
    """How "auto" options are resolved."""

    most_components: int = 64
    doubt: float = 0  # see `Criterion`
    tolerance: float = Regularizer.tolerance
    least_share: float = Regularizer.least_share
    count_units: bool = False  # whether copies of a row, and a group's rows, are one observation
    thorough: bool = False  # whether the likeliest clusters are worth a wider search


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
        self._variational = options.method == "variational"
        d = len(self.columns.numeric)
        enough = _FEW_ROWS + _ROWS_A_PARAMETER * d * (d + 3) / 2
        self._few_rows = policy.thorough and len(self.sample) < enough
        fixed = {}
        if isinstance(options.init, Start):
            given = self._given(options.init)
            parts = {"weights": given.weights, "means": given.means, "covariances": given.blocks}
            fixed = {name: part for name, part in parts.items() if name in options.fixed}
        self.regularizer = Regularizer(
            self.columns,
            options.regularization,
            None if self._variational else options.prior,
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

    @classmethod
    def of(cls, data: Partitioned, options: FitOptions, progress: Progress | None) -> "Fitter":
        """The library's own fitter, on a sample of `data`."""
        if context := [*data.schema.times, *data.schema.identifiers]:
            raise DataError(
                f"column {context[0]!r} is a time or an identifier, which no mixture models; leave "
                "it out, or use Detector.fit",
                column=context[0],
            )
        sample = data.draw(sample_size(options), options.seed)
        return cls(sample, options, progress or no_progress, Policy(thorough=True))

    def fit(self, data: Partitioned) -> Fit:
        """Search on the sample, then converge on `data`, which it was drawn from."""
        start, candidates = self.start(data)
        result = self.converge(start, data)
        if isinstance(self.options.init, Start):
            return result
        mixture = result.mixture.reordered(_by_mean(result.mixture))
        return replace(result, mixture=mixture, candidates=candidates)

    def start(self, data: Partitioned) -> tuple[Mixture, list[Candidate]]:
        """Where the final run is to start, and the candidates that it was chosen from."""
        options = self.options
        if isinstance(options.init, Start):
            return self._given(options.init), []
        sizes, kinds = self._sizes(), self._structures()
        rows = self.counted(self.sample[: sample_size(options)])
        one_size = isinstance(sizes, list) and len(sizes) == 1
        if self.policy.thorough:
            rows = degeneracies.thickened(rows, self.columns, self.rng)
            if one_size:  # with a choice of K, a pile can have a component at no other's cost
                rows = degeneracies.uncensored(rows, self.columns.numeric)
        if isinstance(sizes, list) and one_size and len(kinds) == 1:
            search, k, candidates = self.searcher(rows, kinds[0]), sizes[0], list[Candidate]()
            states = []
        else:
            found, candidates = self._select(self._criterion(rows, sizes, kinds), sizes, kinds)
            search, k = self.searcher(rows, found.structure), found.n_components
            states = [search.settle(search.rows.statistics(found), current=found)]
            if not search.thorough:
                states = [search.improved(states[0], 0.4)]
        while len(states) < options.n_init:
            states.append(search.best(search.single(), k, patience=3))
        best = max(states, key=search.merit)
        if data.size[0] > 2 * len(rows):  # slow convergence is cheaper on the sample
            best = search.resumed(best, steps=100, tol=1e-6)
        # A Dirichlet process expects its weights to fall.
        return best.mixture.heaviest_first(), candidates

    def _criterion(
        self, rows: Rows, sizes: list[int] | int, kinds: list[Structure]
    ) -> criteria.Criterion:
        # The bound prices every structure as a full one, so it cannot choose among them.
        if self._variational and len(kinds) == 1:
            return criteria.EvidenceBound(rows, self.columns, lambda s: self._bound(s, kinds[0]))
        doubt = self.policy.doubt if isinstance(sizes, int) else 0
        return criteria.Criterion(self.options.criterion, rows, self.columns, doubt)

    def _select(
        self, criterion: criteria.Criterion, sizes: list[int] | int, kinds: list[Structure]
    ) -> tuple[Mixture, list[Candidate]]:
        searches = [self.searcher(rows, kinds[0]) for rows in criterion.training]
        table = SizeSearch(criterion, searches, kinds)
        return table.up_to(sizes) if isinstance(sizes, int) else table.among(sizes)

    def refit(self, rows: Rows, k: int, structure: Structure) -> Mixture:
        """A quick fit of a chosen size to some of the sample, knowing nothing of the rest."""
        rows, init = self.counted(rows), self.options.init
        if isinstance(init, Start) and len(init.weights) == k:
            start = self._given(init)
        else:
            search = self.searcher(rows[: 1024 * k], structure)
            start = search.moved(search.single(), min(k, self.count_distinct(search.rows))).mixture
        search = self._search(rows, structure)
        return search.settle(rows.statistics(start), steps=50, tol=5e-4).mixture

    def survey(self, rows: Rows, most: int) -> Mixture:
        """A quick look at the main clusters in some of the sample, whatever the options ask for."""
        rows = self.counted(rows)
        criterion = criteria.Criterion("bic", rows, self.columns)
        most = max(1, min(most, self.count_distinct(rows), int(rows.size[1] / 5)))
        return self._select(criterion, most, [structures.structure("full")])[0]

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
        cheap = self._few_rows and len(rows) * len(self.columns.numeric) ** 2 <= _CHEAP_PASS
        return Search(rows, structure, regularizer, self.rng, self._report, self._method, cheap)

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
        tol = min(max((n_rows / 1e7) ** 2, 1e-11), 1e-6) if options.tol == "auto" else options.tol
        if self._variational:
            return self._converge_variationally(start, statistics, data, regularizer, tol)
        objective = regularizer.objective(statistics, start.structure)
        state = State.of(start, statistics, objective)
        outcome = em.converge(state, data, objective, options, tol, self.progress)
        return Fit(*outcome, total, regularizer.share(statistics, start.structure), [])

    def _converge_variationally(
        self,
        start: Mixture,
        statistics: Statistics,
        data: Partitioned,
        regularizer: Regularizer,
        tol: float,
    ) -> Fit:
        """The run starts at the posterior that the start's responsibilities give."""
        unit, options = regularizer.row_weight, self.options  # the prior is worth so many rows
        counted = Adjusted(data, lambda found, _: found * (1 / unit))
        statistics *= 1 / unit
        objective = self._bound(statistics, start.structure, regularizer.columns)
        state = State.at(objective.maximize(statistics, start), counted, objective)
        last, trace, converged = em.converge(state, counted, objective, options, tol, self.progress)
        mixture, trace = objective.occupied(last), [unit * bound for bound in trace]
        strength = 0.0 if regularizer.strength == "auto" else regularizer.strength
        fit = Fit(mixture, trace, converged, data.size[1], strength, [])
        slack = data.statistics(mixture).log_likelihood - trace[-1]
        return replace(fit, posterior=objective.posterior(last), slack=slack)

    def _bound(
        self, statistics: Statistics, structure: Structure, columns: Columns | None = None
    ) -> Variational:
        wanted, k = self.options.n_components, len(statistics.counts)
        if isinstance(self.options.init, Start):
            wanted = k
        most = self.policy.most_components if wanted == "auto" else int(np.max(wanted))
        regularizer = replace(self.regularizer, columns=columns or self.columns)
        prior = self.options.prior or Prior()
        return Variational.of(regularizer, prior, most, statistics, structure)

    def _measured(self, data: Partitioned) -> Columns:
        """The columns, with variances from all rows rather than the sample."""
        statistics = data.statistics(starts.independent(self.columns, structures.structure("diag")))
        variances = np.maximum(statistics.scatter[0] / statistics.counts[0], self.columns.floor)
        return replace(self.columns, variances=variances)

    def _structures(self) -> list[Structure]:
        options = self.options
        free = options.n_components == "auto" and "covariance_type" not in options.model_fields_set
        if free and self._few_rows and not self._variational:
            return structures.unit_free()
        return structures.candidates(options.covariance_type)

    def _sizes(self) -> list[int] | int:
        """The numbers of components to try, or the most that an open search may reach."""
        wanted, distinct = self.options.n_components, self.count_distinct(self.sample)
        if wanted == "auto":
            room = int(self.sample.size[1] / self._row_weight / 5)
            return max(1, min(self.policy.most_components, distinct, room))
        sizes = sorted(set(wanted if isinstance(wanted, list) else [wanted]))
        if self._variational:  # a named start is the classic way: begin with too many
            most = min(sizes[-1], distinct)
            return [most] if self._method else most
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

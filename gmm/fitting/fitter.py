"""Choose a start on a sample of the rows, then run EM on all of them."""

import functools
import itertools
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from gmm.data.columns import Columns
from gmm.data.rows import Partitioned, Rows
from gmm.data.units import count_distinct, shuffled
from gmm.errors import DataError, OptionError
from gmm.fitting import em
from gmm.fitting.adjusted import Adjusted
from gmm.fitting.em import Progress, State, no_progress
from gmm.fitting.objective import fixed_parameters
from gmm.fitting.regularization import Regularizer
from gmm.fitting.result import Fit
from gmm.fitting.search import degeneracies, starts, strategy
from gmm.fitting.search.moves import SMALL_TABLE_ROWS, Search
from gmm.fitting.selection import criteria
from gmm.fitting.selection.sizes import Candidate, SizeSearch
from gmm.fitting.variational import Variational
from gmm.model import structures
from gmm.model.mixture import Mixture
from gmm.model.statistics import Statistics
from gmm.model.structures import Structure
from gmm.options import FitOptions, Prior, Start, StartMethod

_ROWS_A_PARAMETER = 3  # with fewer for one full component, BIC overlooks even distant clusters
_MANY_ROWS = 30_000  # however many the columns, comparing structures would then be a long wait
_MANY_PARAMETERS = 4096  # among more, some always crawl on, for gains that mean nothing
_CHEAP_PASS = 2**23  # rows × columns², up to which a search can afford many starts


def _tolerance(n_rows: int, n_parameters: int) -> float:
    """`tol="auto"`, in nats a row: far below what noise gains, which is half a nat a parameter."""
    if n_parameters > _MANY_PARAMETERS:
        return min(2e-3, 0.01 * n_parameters / n_rows)
    return min(max((n_rows / 1e7) ** 2, 1e-11), 1e-6)


def sample_size(options: FitOptions) -> int:
    """Enough rows to show every component that the search is to find."""
    if options.n_components == "auto":
        return 65_536
    return max(16_384, 512 * int(np.max(options.n_components)))


@dataclass(frozen=True)
class Policy:
    """How "auto" options are resolved. `gmm.fit` looks for clusters, a detector for a density."""

    most_components: int = 64
    search_penalty: float = 0  # see `Criterion`
    tolerance: float = Regularizer.tolerance
    least_share: float = Regularizer.least_share
    careful: bool = False  # whether to search longer, for the likeliest clusters
    rough: bool = False  # whether sizes are compared after a few steps, and not at their optima


class Fitter:
    """Fits mixtures with one set of options, searching on one sample."""

    def __init__(
        self,
        sample: Rows,
        options: FitOptions,
        progress: Progress = no_progress,
        policy: Policy = Policy(),
        columns: Columns | None = None,
        unit_weight: float | None = None,
    ) -> None:
        """`unit_weight` is what one independent observation weighs in `sample`, if not one row."""
        self.options, self.progress, self.policy = options, progress, policy
        self.rng = np.random.default_rng(options.seed)
        self.columns = columns or Columns.of(sample)
        self.sample = shuffled(sample, self.columns, self.rng)
        self._variational = options.method == "variational"
        d = len(self.columns.numeric)
        enough = min(SMALL_TABLE_ROWS + _ROWS_A_PARAMETER * d * (d + 3) / 2, _MANY_ROWS)
        self._few_rows = policy.careful and len(self.sample) < enough
        given = self._given(options.init) if isinstance(options.init, Start) else None
        self.regularizer = Regularizer(
            self.columns,
            options.regularization,
            None if self._variational else options.prior,
            policy.tolerance,
            policy.least_share,
            fixed=fixed_parameters(given, options.fixed) if given else {},
        )
        self.stage, self._moves = "search", itertools.count(1)
        named = isinstance(options.init, str) and options.init != "auto"
        self._method = cast(StartMethod, options.init) if named else None
        self._in_units = unit_weight is not None
        self._row_weight = unit_weight or 1.0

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
        return cls(sample, options, progress or no_progress, Policy(careful=True))

    def fit(self, data: Partitioned) -> Fit:
        """Search on the sample, then converge on `data`, which it was drawn from."""
        start, candidates = self.start(data)
        result = self.converge(start, data)
        if isinstance(self.options.init, Start):
            return result
        mixture = result.mixture.by_mean()
        return replace(result, mixture=mixture, candidates=candidates)

    def start(self, data: Partitioned) -> tuple[Mixture, list[Candidate]]:
        """Where the final run is to start, and the candidates that it was chosen from."""
        options = self.options
        if isinstance(options.init, Start):
            return self._given(options.init), []
        sizes, kinds = self._sizes(), self._structures()
        rows = self.counted(self.sample[: sample_size(options)])
        if self.policy.careful:
            rows = degeneracies.thickened(rows, self.columns, self.rng)
        candidates: list[Candidate] = []
        random_state = self.rng.bit_generator.state
        one_size = isinstance(sizes, list) and len(sizes) == 1
        if isinstance(sizes, list) and one_size and len(kinds) == 1:
            search, states = self._from_scratch(rows, sizes[0], kinds[0], options.n_init)
        else:
            # With a choice of K, a pile can have a component at no other's cost.
            compared = self._uncensored(rows) if one_size else rows
            found, candidates = self._select(compared, sizes, kinds)
            search = self._search(compared, found.structure).final
            states = [strategy.restart(search, search.run_from(found, steps=0))]
            # Where optima abound, the choice must not lose to a fit that was asked for that size.
            if n := options.n_init if search.thorough else options.n_init - 1:
                self.rng.bit_generator.state = random_state
                _, rivals = self._from_scratch(rows, found.n_components, found.structure, n)
                states += [search.run_from(rival.mixture) for rival in rivals]
        best = max(states, key=search.score)
        if data.size[0] > 4 * len(rows):  # slow convergence is much cheaper on the sample
            best = search.resume(best, steps=100, tol=1e-6)
        # A Dirichlet process expects its weights to fall.
        return best.mixture.heaviest_first(), candidates

    def _from_scratch(
        self, rows: Rows, k: int, structure: Structure, n: int
    ) -> tuple[Search, list[State]]:
        search = self._search(self._uncensored(rows), structure)
        return search, [strategy.from_scratch(search, k) for _ in range(n)]

    def _uncensored(self, rows: Rows) -> Rows:
        return degeneracies.uncensored(rows, self.columns.numeric) if self.policy.careful else rows

    def _select(
        self, rows: Rows, sizes: list[int] | int, kinds: list[Structure]
    ) -> tuple[Mixture, list[Candidate]]:
        penalty = self.policy.search_penalty if isinstance(sizes, int) else 0
        criterion = criteria.Criterion(self.options.criterion, rows, self.columns, penalty)
        # The bound prices every structure as a full one, so it cannot choose among them.
        if self._variational and len(kinds) == 1:
            bound = functools.partial(self._bound, structure=kinds[0])
            criterion = criteria.EvidenceBound(rows, self.columns, bound)
        searches = [self._search(part, kinds[0]) for part in criterion.training]
        table = SizeSearch(criterion, searches, kinds, not self.policy.rough)
        return table.among(sizes) if isinstance(sizes, list) else table.up_to(sizes)

    def refit(self, rows: Rows, k: int, structure: Structure) -> Mixture:
        """A quick fit of a chosen size to some of the sample, knowing nothing of the rest."""
        rows, init = self.counted(rows), self.options.init
        if isinstance(init, Start) and len(init.weights) == k:
            start = self._given(init)
        else:
            search = self._search(rows[: 1024 * k], structure)
            k = min(k, count_distinct(search.rows, self.columns))
            start = search.refit(search.single(), k).mixture
        return self._search_on(rows, structure).run_from(start, steps=50, tol=5e-4).mixture

    def counted(self, rows: Rows) -> Rows:
        """Rows of the sample, weighted so that one observation weighs 1."""
        return rows if self._row_weight == 1 else rows.weighted(rows.frequencies / self._row_weight)

    def _search(self, rows: Rows, structure: Structure) -> Search:
        """On jittered rows, so that no component gains from their rounding."""
        search = self._search_on(self.columns.dequantized(rows, self.rng), structure, floored=False)
        cheap = self._few_rows and len(rows) * len(self.columns.numeric) ** 2 <= _CHEAP_PASS
        return replace(search, exact=rows) if cheap and not self._method else search

    def _search_on(self, rows: Rows, structure: Structure, floored: bool = True) -> Search:
        """A search always keeps a little regularisation, so that no trial collapses."""
        strength = self.regularizer.strength or "auto"
        regularizer = replace(self.regularizer, strength=strength, least_rows=0.01, floored=floored)
        return Search(rows, structure, regularizer, self.rng, self._report, self._method)

    def _report(self, log_likelihood: float) -> None:
        self.progress(self.stage, next(self._moves), log_likelihood)

    def converge(self, start: Mixture, data: Partitioned, origin: Mixture | None = None) -> Fit:
        """The final run. To go on with an earlier one, name the `origin` at which that started."""
        options, (n_rows, total) = self.options, data.size
        row_weight = min(1, total / n_rows)
        if self._in_units:  # the sample may be reweighted, or have its weights expanded
            row_weight = (
                self._row_weight * total / self.sample.size[1] * min(1, len(self.sample) / n_rows)
            )
        regularizer = replace(self.regularizer, row_weight=row_weight)
        if n_rows > len(self.sample) and regularizer.strength not in (0, "auto"):
            regularizer = replace(regularizer, columns=self._measured(data))
        statistics = data.statistics(start)
        if not statistics.log_likelihood > -1e250:
            raise DataError("some rows are too far from the others to fit; remove or correct them")
        tol = _tolerance(n_rows, start.n_parameters) if options.tol == "auto" else options.tol
        if not self._variational:
            first = data.statistics(origin) if origin else statistics
            objective = regularizer.objective(first, start.structure)
            state = State.of(start, statistics, objective)
            outcome = em.converge(state, data, objective, options, tol, self.progress)
            strength = regularizer.resolved_strength(first, start.structure)
            return Fit(*outcome, total, strength, [], n_fixed=objective.n_fixed(*start.means.shape))

        # A prior counts as so many observations, whatever one of them weighs.
        counted = Adjusted(data, lambda found, _: found * (1 / row_weight))
        statistics *= 1 / row_weight
        bound = self._bound(statistics, start.structure, regularizer.columns)
        if origin:
            state = State.of(start, statistics, bound)
        else:  # begin at the posterior that the start's responsibilities give
            state = State.at(bound.maximize(statistics, start), counted, bound)
        last, trace, converged = em.converge(state, counted, bound, options, tol, self.progress)
        mixture, trace = bound.occupied(last), [row_weight * value for value in trace]
        strength = 0.0 if regularizer.strength == "auto" else regularizer.strength
        slack = data.statistics(mixture).log_likelihood - trace[-1]
        return Fit(mixture, trace, converged, total, strength, [], bound.posterior(last), slack)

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
        wanted, distinct = self.options.n_components, count_distinct(self.sample, self.columns)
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

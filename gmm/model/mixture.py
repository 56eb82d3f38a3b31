"""A Gaussian mixture, and the questions that callers can ask of it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gmm.arrays import Floats, Integers
from gmm.data.caching import cached_property
from gmm.data.schema import Schema
from gmm.errors import DataError, OptionError
from gmm.model import parameters, univariate
from gmm.model.conditional import given_leading
from gmm.model.density import Density
from gmm.model.structures import STRUCTURES


class Scores(NamedTuple):
    log_density: Floats  # (n,)
    responsibilities: Floats  # (n, K)


class Mixture(Density):
    """K Gaussians over d numeric columns, each with a distribution for every categorical column.

    Parameters
    ----------
    weights : (K,)
        The components' probabilities.
    means : (K, d)
        Of the numeric columns, in their order in a row.
    covariances : (K, d, d)
        As in scikit-learn, (d, d) for "tied", (K, d) for "diag" and (K,) for "spherical".
    covariance_type : str
        "full", one of those three, or one of mclust's 14 codes. The covariances must obey it.
    categories : {position: (K, levels + 1)}, optional
        For each categorical column, its levels' probabilities, and last that of an unseen level.
    schema : Schema, optional
        Names the columns, so that DataFrames are matched by name.
    """

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        covariance_type: str = "full",
        categories: Mapping[int, ArrayLike] | None = None,
        schema: Schema | None = None,
    ) -> None:
        given = parameters.checked(weights, means, covariances, covariance_type, categories or {})
        self._assign(*given)
        if schema is not None:
            expected = {j: table.shape[1] - 1 for j, table in self.categories.items()}
            if len(schema.features) != self.n_columns or schema.n_levels != expected:
                raise OptionError("the features and levels do not match the mixture's columns")
            vars(self)["schema"] = schema

    def __repr__(self) -> str:
        k, d = self.means.shape
        return f"<Mixture of {k} {self.covariance_type} components in {d} dimensions>"

    @cached_property
    def covariances(self) -> Floats:
        """In the shape that the constructor takes for this `covariance_type`."""
        covariances = self.structure.from_blocks(self.blocks, self.n_components).copy()
        covariances.setflags(write=False)
        return covariances

    @property
    def covariance_type(self) -> str:
        return self.structure.name

    def to_dict(self) -> dict[str, Any]:
        """The constructor's arguments, but for the schema, as plain values."""
        return {
            "weights": self.weights.tolist(),
            "means": self.means.tolist(),
            "covariances": self.covariances.tolist(),
            "covariance_type": self.covariance_type,
            "categories": {str(j): table.tolist() for j, table in self.categories.items()},
        }

    def score(self, X: Any) -> Scores:
        """Log-densities (n,) and responsibilities (n, K) of the rows X (n, columns), in one pass.

        Missing cells (NaN) are marginalised.
        """
        return tuple.__new__(Scores, self.evaluate(X)[:2])  # a faster Scores(...)

    def impute(self, X: Any) -> tuple[Floats, Floats]:
        """Fill each missing cell with its conditional mean, or its likeliest level.

        Returns the rows X (n, columns) and, in the same shape, each cell's standard deviation:
        0 if it was observed, NaN for a filled level.
        """
        return self.fill(X)

    def sample(
        self, n: int, seed: int | np.random.Generator | None = None
    ) -> tuple[Floats, Integers]:
        """Draw rows (n, columns), and the component (n,) of each. A `seed` repeats the draw."""
        if n < 0:
            raise OptionError(f"cannot draw {n} rows")
        rng = np.random.default_rng(seed)
        counts = rng.multinomial(n, self.weights / self.weights.sum())
        rows = np.empty((n, self.n_columns))
        for k, own in enumerate(np.split(rows, counts.cumsum()[:-1])):
            noise = rng.standard_normal((len(own), self.means.shape[1]))
            block = self.blocks[min(k, len(self.blocks) - 1)]
            noise = (
                noise * np.sqrt(block) if block.ndim == 1 else noise @ np.linalg.cholesky(block).T
            )
            own[:, self.numeric if self.categories else slice(None)] = self.means[k] + noise
            for j, table in self.categories.items():
                known = table[k, :-1]
                own[:, j] = rng.choice(len(known), len(own), p=known / known.sum())
        order = rng.permutation(n)
        return rows.take(order, axis=0), np.repeat(np.arange(len(counts)), counts)[order]

    def marginal(self, columns: Sequence[str | int] | str | int) -> "Mixture":
        """The distribution of some `columns`, given by name or position, in that order."""
        positions = self._positions([columns] if np.ndim(columns) == 0 else columns)
        return self._of_columns(positions, self.weights, *self._gaussians(positions))

    def conditional(self, given: Mapping[str | int, Any]) -> "Mixture":
        """The distribution of the other columns, given a number or a level for some.

        `given` maps columns, by name or position, to their values.
        """
        if not given:
            return self
        known = self._positions(list(given))
        others = [j for j in range(self.n_columns) if j not in known]
        if not others:
            raise OptionError("every column is given, so none is left to describe")
        margin = self.marginal(known)
        row = margin.matrix(dict(zip(margin.schema.features, given.values(), strict=True)))
        if len(row) != 1 or np.isnan(row).any():
            raise DataError("each given column needs one value; leave out those that are missing")
        gaussians = given_leading(*self._gaussians(known + others), row[0, margin.numeric])
        return self._of_columns(others, margin.score(row).responsibilities[0], *gaussians)

    def cdf(self, x: ArrayLike) -> Floats:
        """P(X ≤ x) for a mixture of one numeric column, in the shape of `x`."""
        return univariate.cdf(x, *self._univariate())

    def quantile(self, q: ArrayLike) -> Floats:
        """The inverse of `cdf`, in the shape of `q`, whose values lie from 0 to 1."""
        return univariate.quantile(q, *self._univariate())

    def _univariate(self) -> tuple[Floats, Floats, Floats]:
        if self.n_columns != 1 or self.categories:
            raise OptionError("this needs a mixture of one numeric column; take marginal(column)")
        return self.weights, self.means[:, 0], np.sqrt(self.variances[:, 0])

    def _positions(self, columns: Any) -> list[int]:
        names, positions = self.schema.features, []
        for column in columns:
            if isinstance(column, str):
                positions += Schema((column,)).locate(names)
            elif np.issubdtype(type(column), np.integer) and -len(names) <= column < len(names):
                positions.append(int(column) % len(names))
            else:
                raise OptionError(f"{column!r} is neither a name nor a position below {len(names)}")
        if not 0 < len(set(positions)) == len(positions):
            raise OptionError("name at least one column, and each only once")
        return positions

    def _gaussians(self, positions: list[int]) -> tuple[Floats, Floats]:
        """The means and blocks of the numeric columns among `positions`."""
        at = self.numeric.searchsorted([j for j in positions if j not in self.categories])
        blocks = self.blocks[:, at]
        return self.means[:, at], blocks if self.structure.diagonal else blocks[:, :, at]

    def _of_columns(
        self, positions: list[int], weights: Floats, means: Floats, blocks: Floats
    ) -> "Mixture":
        structure = STRUCTURES[self.structure.of_margins or self.structure.name]
        tables = {i: self.categories[j] for i, j in enumerate(positions) if j in self.categories}
        names, levels = tuple(self.schema.features[j] for j in positions), self.schema.levels
        result = self.assemble(weights, means, blocks, structure, tables)
        vars(result)["schema"] = Schema(names, {x: levels[x] for x in names if x in levels})
        return result

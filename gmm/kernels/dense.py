"""The arithmetic of one tile of complete rows: distances, responsibilities and moments."""

from collections.abc import Callable
from typing import Any

from gmm.arrays import Floats, Integers
from gmm.kernels.jit import inlined, leaf
from gmm.kernels.layout import Packed, padded
from gmm.kernels.simd import (
    NARROW,
    WIDE,
    any_exceeds,
    exceeds,
    exp,
    fma,
    gather,
    larger,
    load,
    load_wide,
    log,
    sqrt,
    store,
    total,
    zeros,
    zeros_wide,
)

FARTHEST = -1e300  # the lowest log-density
NEGLIGIBLE = 1e-14  # smaller responsibilities add nothing to the moments


def _of_width(width: int, load: Any, zeros: Any) -> tuple[Callable[..., Any], Callable[..., None]]:
    @inlined
    def descend(
        values: Floats, t: int, k: int, means: Floats, roots: Floats, peak: Any, floor: Any
    ) -> Any:
        """peak - |whitener (x - mean)|² / 2 for the rows from t on, four coordinates at a time.

        Given a `floor`, it stops once every row is down to that.
        """
        d, w, diagonal = means.shape[1], min(k, len(roots) - 1), roots.shape[1] == 1
        distance = zeros()
        for i in range(d % 4):  # the odd lines of the triangle are the shortest
            z = zeros()
            for j in range(i if diagonal else 0, i + 1):
                z = fma(load(values, (j, t)) - means[k, j], roots[w, 0 if diagonal else i, j], z)
            distance = fma(z, z, distance)
        for i in range(d % 4, d, 4):
            if diagonal:
                z0 = (load(values, (i, t)) - means[k, i]) * roots[w, 0, i]
                z1 = (load(values, (i + 1, t)) - means[k, i + 1]) * roots[w, 0, i + 1]
                z2 = (load(values, (i + 2, t)) - means[k, i + 2]) * roots[w, 0, i + 2]
                z3 = (load(values, (i + 3, t)) - means[k, i + 3]) * roots[w, 0, i + 3]
            else:
                z0 = z1 = z2 = z3 = zeros()
                for j in range(i + 4):
                    x = load(values, (j, t)) - means[k, j]
                    z0 = fma(x, roots[w, i, j], z0)
                    z1 = fma(x, roots[w, i + 1, j], z1)
                    z2 = fma(x, roots[w, i + 2, j], z2)
                    z3 = fma(x, roots[w, i + 3, j], z3)
            distance += fma(z0, z0, z1 * z1) + fma(z2, z2, z3 * z3)
            if floor is not None and not any_exceeds(fma(distance, -0.5, peak), floor):
                break
        return fma(distance, -0.5, peak)

    @leaf
    def log_joint(
        values: Floats, n: int, k: int, means: Floats, roots: Floats, offset: float, joint: Floats
    ) -> None:
        """joint[k] = the log of component k's weight times its density."""
        for t in range(0, n, width):
            found = descend(values, t, k, means, roots, offset, None)
            store(joint, (k, t), larger(found, FARTHEST))

    @leaf
    def add_best_log_joint(values: Floats, n: int, own: Any, model: Packed, peaks: Floats) -> None:
        """Add to peaks[-1] each row's largest log joint density among the components `own`.

        peaks[k] is that at component k's mean. The last rows' winner goes first: if the next rows
        are alike, the others then stop early.
        """
        (first, last), means, roots, winner = own, model.means, model.whiteners, own[0]
        for t in range(0, n, width):
            best, k = zeros() + FARTHEST, winner
            for _ in range(last - first):
                found = descend(values, t, k, means, roots, load(peaks, (k, t)), best)
                winner = k if any_exceeds(found, best) else winner
                best, k = larger(found, best), k + 1 if k + 1 < last else first
            store(peaks, (len(peaks) - 1, t), load(peaks, (len(peaks) - 1, t)) + best)

    return log_joint, add_best_log_joint


log_joint, add_best_log_joint = _of_width(WIDE, load_wide, zeros_wide)
# The same numbers, without the idle lanes.
log_joint_of_few, add_best_log_joint_of_few = _of_width(NARROW, load, zeros)


@leaf
def normalize(joint: Floats, n: int) -> None:
    """Turn log joint densities into responsibilities, with the log-density in the last line."""
    n_components = len(joint) - 1
    for t in range(0, n, WIDE):
        top = load_wide(joint, (0, t))
        for k in range(1, n_components):
            top = larger(load_wide(joint, (k, t)), top)
        mass = zeros_wide()
        for k in range(n_components):
            weight = exp(load_wide(joint, (k, t)) - top)
            store(joint, (k, t), weight)
            mass += weight
        store(joint, (n_components, t), top + log(mass))
        scale = 1.0 / mass
        for k in range(n_components):
            store(joint, (k, t), load_wide(joint, (k, t)) * scale)


@leaf
def dot(joint: Floats, n: int, k: int, weights: Floats) -> float:
    result = zeros()
    for t in range(0, n, NARROW):
        result = fma(load(joint, (k, t)), load(weights, (0, t)), result)
    return float(total(result))


@leaf
def weigh(joint: Floats, n: int, k: int, weights: Floats) -> int:
    """Multiply component k's responsibilities by the row weights; count the rows that matter."""
    active = zeros()
    for t in range(0, padded(n, WIDE), NARROW):
        weight = load(joint, (k, t))
        weight = weight * exceeds(weight, NEGLIGIBLE) * load(weights, (0, t))
        store(joint, (k, t), weight)
        active += exceeds(weight, 0.0)
    return int(total(active))


@leaf
def add_diagonal_moments(
    values: Floats, n: int, k: int, means: Floats, joint: Floats, moments: Floats
) -> None:
    """moments[k, 0] gathers squares; moments[k, 1] gathers sums and, last, the count."""
    d = means.shape[1]
    for j in range(d):
        sums = squares = zeros_wide()
        for t in range(0, n, WIDE):
            x = load_wide(values, (j, t)) - means[k, j]
            weighted = x * load_wide(joint, (k, t))
            sums += weighted
            squares = fma(weighted, x, squares)
        moments[k, 0, j] += total(squares)
        moments[k, 1, j] += total(sums)
    count = zeros()
    for t in range(0, n, NARROW):
        count += load(joint, (k, t))
    moments[k, 1, d] += total(count)


@leaf
def centre(values: Floats, n: int, k: int, means: Floats, joint: Floats, out: Floats) -> None:
    """out = √responsibility × (x - mean, 1), whose Gram matrix holds all of the moments."""
    d = means.shape[1]
    for t in range(0, n, WIDE):
        root = sqrt(load_wide(joint, (k, t)))
        store(out, (d, t), root)
        for j in range(d):
            store(out, (j, t), (load_wide(values, (j, t)) - means[k, j]) * root)


@leaf
def centre_active(
    values: Floats, n: int, k: int, means: Floats, joint: Floats, out: Floats, rows: Integers
) -> int:
    """As `centre`, keeping only the rows with weight. Returns their number."""
    d = means.shape[1]
    m = 0
    for t in range(n):
        rows[m] = t
        out[d, m] = joint[k, t]
        m += joint[k, t] > 0
    for t in range(m, padded(m, NARROW)):
        rows[t] = 0
        out[d, t] = 0.0
    for t in range(0, m, NARROW):
        store(out, (d, t), sqrt(load(out, (d, t))))
    for j in range(d):
        mean = means[k, j]
        for t in range(0, m, NARROW):
            store(out, (j, t), (gather(values, j, rows, t) - mean) * load(out, (d, t)))
    return m


@leaf
def add_gram(x: Floats, n: int, k: int, moments: Floats) -> None:
    """Add the lower triangle of x xᵀ to moments[k], in 3 × 3 register tiles."""
    for i in range(0, len(x), 3):
        for j in range(0, i + 1, 3):
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = zeros()
            for t in range(0, n, NARROW):
                b0, b1, b2 = load(x, (j, t)), load(x, (j + 1, t)), load(x, (j + 2, t))
                a = load(x, (i, t))
                s00, s01, s02 = fma(a, b0, s00), fma(a, b1, s01), fma(a, b2, s02)
                a = load(x, (i + 1, t))
                s10, s11, s12 = fma(a, b0, s10), fma(a, b1, s11), fma(a, b2, s12)
                a = load(x, (i + 2, t))
                s20, s21, s22 = fma(a, b0, s20), fma(a, b1, s21), fma(a, b2, s22)
            moments[k, i, j] += total(s00)
            moments[k, i, j + 1] += total(s01)
            moments[k, i, j + 2] += total(s02)
            moments[k, i + 1, j] += total(s10)
            moments[k, i + 1, j + 1] += total(s11)
            moments[k, i + 1, j + 2] += total(s12)
            moments[k, i + 2, j] += total(s20)
            moments[k, i + 2, j + 1] += total(s21)
            moments[k, i + 2, j + 2] += total(s22)

"""Timing and reporting for the library's benchmarks."""

import time
import timeit


def seconds(work, budget=0.4):
    """The best time of `work` over as many runs as fit the budget."""
    start = time.perf_counter()
    work()
    first = time.perf_counter() - start
    if first > 2 * budget:
        return first
    number = max(1, int(0.005 / first))
    repeat = max(3, int(budget / (first * number)))
    return min(timeit.repeat(work, number=number, repeat=min(repeat, 50))) / number


def shown(time):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if time >= size or unit == "µs":
            return f"{time / size:.3g} {unit}"
    return ""


def header():
    print("| Measure | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|")


def row(measure, ours, peer=None, name="", target=""):
    against = f"{name} {shown(peer)} | {peer / ours:.1f}x" if peer else " | "
    print(f"| {measure} | {shown(ours)} | {against} | {target} |", flush=True)

"""Rows in time order, and rows that belong to entities."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def wandering(n, d=3, memory=0.99, seed=0):
    """Independent AR(1) columns of variance 1."""
    noise = np.random.default_rng(seed).normal(size=(n + 1000, d))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[1000:]


def office(start="2024-01-01", days=21, step="10min", zone="UTC", seed=0):
    """`calls` steps up in office hours; `load` follows the day smoothly; `noise` has no cycle."""
    times = pd.date_range(start, pd.Timestamp(start) + pd.Timedelta(days=days), freq=step, tz=zone)
    hours, rng = times.hour + times.minute / 60, np.random.default_rng(seed)
    at_work = (hours >= 9) & (hours < 17) & (times.day_of_week < 5)
    calls, load, noise = rng.normal(size=(3, len(times)))
    load += 50 + 10 * np.sin(2 * np.pi * hours / 24)
    return pd.DataFrame(
        {"when": times, "calls": 10 + 30 * at_work + calls, "load": load, "noise": noise}
    )


def customers(numbers, n_rows, spread=0.0, seed=0):
    """Each customer's own levels, and with a `spread` its own scale, follow from its number."""
    own = np.array([np.random.default_rng([7, x]).normal(size=3) for x in numbers]).repeat(
        n_rows, 0
    )
    noise = np.random.default_rng(seed).normal(size=(len(own), 2)) * np.exp(spread * own[:, 2:])
    frame = pd.DataFrame(20 * own[:, :2] + noise, columns=["x", "y"])
    frame["who"] = np.char.add("c", np.repeat(numbers, n_rows).astype(str))
    return frame.sample(frac=1, random_state=seed).reset_index(drop=True)

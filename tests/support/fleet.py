"""Hosts whose load follows the clock in Paris."""

import numpy as np
import pandas as pd

HOSTS = {"a": 50, "b & c": 80, "d": 110}


def usual_load(level, hours):
    return level + 20 * np.sin(2 * np.pi * hours / 24)


def fleet():
    """Two weeks of hourly rows."""
    times = pd.date_range("2026-01-05", periods=24 * 14, freq="h", tz="Europe/Paris")
    at, hosts = times.repeat(len(HOSTS)), [*HOSTS] * len(times)
    load = usual_load(np.array([HOSTS[host] for host in hosts]), at.hour.to_numpy())
    return pd.DataFrame({"at": at, "host": hosts, "load": np.random.default_rng(0).normal(load)})

"""Counters that add up across the workers of one service.

prometheus_client's multiprocess mode takes a lock and packs a record for each increment, which
for one request costs more than scoring its point. Here each worker maps a table of numbers into
memory and adds to it in place; whoever is scraped sums the tables of all.
"""

import hashlib
import multiprocessing
import os
import tempfile
import threading
from collections import defaultdict
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

WIDTH = 24
_TABLE_ROWS = 2048

# The numbers come first, so that a reader who finds any of them set also finds the whole key.
_ROW = np.dtype([("numbers", "f8", WIDTH), ("key", "S256")])

Key = tuple[str, ...]


def shared_folder() -> Path:
    """A folder that a supervisor and its workers can name alike, and nobody else can guess."""
    inherited_secret = multiprocessing.current_process().authkey
    digest = hashlib.sha256(inherited_secret).hexdigest()[:24]
    return Path(tempfile.gettempdir(), f"gmm-metrics-{digest}")


class Counters:
    """Rows of `WIDTH` numbers by key. The tables of dead workers stay, so totals never fall."""

    def __init__(self, folder: Path | None = None) -> None:
        """Share with the other workers that use `folder`; without one, count alone."""
        self._folder = folder
        self._lock = threading.Lock()
        self._rows: dict[str, memoryview[float]] = {}
        self._tables: list[NDArray[np.void]] = []
        if folder:
            folder.mkdir(mode=0o700, exist_ok=True)
        self._add_table()

    def row(self, *key: object) -> "memoryview[float]":
        """The numbers under `key`, to keep and add to."""
        text = "\t".join(map(str, key))
        with self._lock:
            if text not in self._rows:
                if len(self._rows) == _TABLE_ROWS * len(self._tables):
                    self._add_table()
                table, index = self._tables[-1], len(self._rows) % _TABLE_ROWS
                table["key"][index] = text.encode()
                self._rows[text] = cast("memoryview[float]", table["numbers"][index].data)
            return self._rows[text]

    def _add_table(self) -> None:
        table = np.zeros(_TABLE_ROWS, _ROW)
        if self._folder:
            descriptor, path = tempfile.mkstemp(dir=self._folder)
            with os.fdopen(descriptor, "wb") as file:
                table.tofile(file)  # not sparse: a full disk must not fault a later write
            table = np.memmap(path, _ROW)
        self._tables.append(table)

    def totals(self) -> dict[Key, NDArray[np.float64]]:
        tables = self._tables
        if self._folder:
            tables = [np.fromfile(path, _ROW) for path in self._folder.iterdir()]
        totals: dict[Key, NDArray[np.float64]] = defaultdict(lambda: np.zeros(WIDTH))
        for table in tables:
            for numbers, key in table[table["numbers"].any(axis=1)]:
                totals[tuple(key.decode().split("\t"))] += numbers
        return totals

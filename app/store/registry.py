"""From a ref to a loaded model, out of memory: scoring does not wait for the database."""

import threading
from dataclasses import dataclass, field
from time import monotonic

import gmm
from app.errors import DamagedModelError, NotFoundError, UnavailableError
from app.store.documents import Origin
from app.store.model import Model
from app.store.names import Ref
from app.store.row_cost import RowCost
from app.store.store import Store

OVERHEAD_BYTES = 8192  # the Python objects around a model's arrays


@dataclass(slots=True, eq=False)
class LoadedModel:
    """A version in memory."""

    name: str
    version: int
    detector: gmm.Detector
    origin: Origin
    used_at: float = 0.0
    cost: RowCost = field(init=False)

    def __post_init__(self) -> None:
        self.cost = RowCost(self.detector)


class Registry:
    """A copy of the catalogue, and the most recently used versions up to `capacity` bytes."""

    def __init__(self, store: Store, capacity: int) -> None:
        self.nbytes = 0
        self._reachable = False  # whether the last `sync` got through
        self._catalogue, self._files = store.catalogue, store.model_files
        self._capacity = capacity
        self._revision = 0
        self._models: dict[str, Model] = {}
        self._cache: dict[tuple[str, int], LoadedModel] = {}
        self._by_ref: dict[str, LoadedModel] = {}
        self._lock = threading.Lock()  # guards the above, and is never held during I/O
        self._loading = [threading.Lock() for _ in range(16)]  # so that a file is read once

    def peek(self, ref: str) -> LoadedModel | None:
        """The version, if it is in memory. Never blocks."""
        loaded = self._by_ref.get(ref)
        if loaded is not None:
            loaded.used_at = monotonic()
        return loaded

    def load(self, ref: str) -> LoadedModel:
        try:
            return self.peek(ref) or self._fetch(ref)
        except (NotFoundError, DamagedModelError) as error:
            # Another process may have just published or deleted it: only the catalogue can say.
            if not self._reachable:
                raise UnavailableError(
                    f"{ref} is not loaded, and the catalogue's database cannot be reached"
                ) from error
            self.sync()
            return self._fetch(ref)

    def model(self, name: str) -> Model:
        return self._models.get(name) or Model(name=name)

    def models(self) -> list[Model]:
        with self._lock:
            return [model for model in self._models.values() if model.versions]

    def sync(self) -> None:
        """Catch up with the catalogue."""
        try:
            changed = self._catalogue.changed_since(self._revision)
        except UnavailableError:
            self._reachable = False
            raise
        self._reachable = True
        with self._lock:
            newer = {m.name: m for m in changed if m.revision > self.model(m.name).revision}
            if not newer:
                return
            self._models |= newer
            self._revision = max(self._revision, *(model.revision for model in newer.values()))
            self._by_ref = {ref: to for ref, to in self._by_ref.items() if to.name not in newer}
            for name, version in list(self._cache):
                if name in newer and version not in newer[name].versions:
                    self.nbytes -= _size(self._cache.pop((name, version)))

    def _fetch(self, ref: str) -> LoadedModel:
        name, target = Ref.parse(ref)
        model = self.model(name)
        key = name, model.resolve(target)
        with self._loading[hash(key) % len(self._loading)]:
            loaded = self._cache.get(key) or LoadedModel(*key, *self._files.load(model, key[1]))
            loaded.used_at = monotonic()
            with self._lock:
                if self._models[name] is model:  # or else `ref` may mean another version by now
                    self._remember(ref, loaded)
        return loaded

    def _remember(self, ref: str, loaded: LoadedModel) -> None:
        key = loaded.name, loaded.version
        if key not in self._cache:
            self._evict_to(self._capacity - _size(loaded))
            self._cache[key] = loaded
            self.nbytes += _size(loaded)
        self._by_ref[ref] = loaded

    def _evict_to(self, nbytes: int) -> None:
        while self._cache and self.nbytes > nbytes:
            oldest = min(self._cache.values(), key=lambda loaded: loaded.used_at)
            self.nbytes -= _size(self._cache.pop((oldest.name, oldest.version)))
            self._by_ref = {ref: to for ref, to in self._by_ref.items() if to is not oldest}


def _size(loaded: LoadedModel) -> int:
    return loaded.detector.nbytes + OVERHEAD_BYTES

"""A detector's stored form, taken apart and damaged."""

import base64
import copy

import numpy as np

from gmm import Detector, GMMError


def numbers_in(value):
    if isinstance(value, dict) and "float64" in value:
        return np.frombuffer(base64.b64decode(value["float64"])).tolist()
    if isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
        return [x for each in children for x in numbers_in(each)]
    return [value] if isinstance(value, float) else []


def damaged(stored, keys=None):
    """For each damage to each place under `keys`, the detector that loads, or else None."""
    for *parents, last in (path for key in keys or stored for path in _paths(stored[key], (key,))):
        for damage in (None, [], -1, 2, 5e-324, 1.7e308, "x"):
            place = document = copy.deepcopy(stored)
            for key in parents:
                place = place[key]
            place[last] = damage
            try:
                yield Detector.from_dict(document)
            except GMMError:
                yield None


def _paths(value, path):
    yield path
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            yield from _paths(child, (*path, key))

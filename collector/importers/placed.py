"""Events, each placed beside the record that gave rise to it."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from stallscope.collector.core.events import EVENT, join, take
from stallscope.schemas.rows import Array


class Place(enum.IntEnum):
    IDENTITY = 0
    NAME = 1
    BEFORE = 2
    AT = 3
    AFTER = 4


class PlacedEvents:
    def __init__(self, block: Array) -> None:
        self._times, self._cpus = np.ascontiguousarray(block["time"]), np.ascontiguousarray(block["cpu"])
        self._parts, self._places = [np.zeros(0, EVENT)], [np.zeros(0, np.intp)]

    def add(self, rows: Array, kind: int, place: Place = Place.AT, **fields: Any) -> Array:
        """One event for each of these records, at its time and CPU. They can still be filled in."""
        events = np.zeros(len(rows), EVENT)
        events["time"], events["cpu"], events["kind"] = self._times.take(rows), self._cpus.take(rows), kind
        for name, values in fields.items():
            events[name] = values
        self._parts.append(events)
        self._places.append(rows * len(Place) + place.value)
        return events

    def in_order(self) -> Array:
        return take(join(self._parts), np.argsort(np.concatenate(self._places), kind="stable"))

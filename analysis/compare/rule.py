"""What is compared, and the one rule that says when a host stands out. docs/compare.md explains it."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

LEAST_HOSTS = 3
# 3.5 standard deviations, if the hosts' figures were normally distributed.
_DEVIATIONS = 3.5 * 1.4826


class Measure(enum.StrEnum):
    STOLEN = "stolen"
    BLOCKED = "blocked"
    STEAL = "steal"
    WORKQUEUE = "workqueue"


class Key(NamedTuple):
    measure: Measure
    name: str = ""  # a wait reason or a workqueue's folded name; empty for the whole measure


STOLEN, BLOCKED, STEAL = Key(Measure.STOLEN), Key(Measure.BLOCKED), Key(Measure.STEAL)


class Ratio(NamedTuple):
    part: int
    whole: int

    @property
    def value(self) -> float:
        return self.part / self.whole


@dataclass(frozen=True)
class Rule:
    margin: float  # the least excess that matters to anyone
    factor: float
    is_share: bool
    least: Ratio  # the evidence that a host needs

    def limit(self, values: Sequence[float]) -> float:
        """The low median is a healthy host's figure for as long as half of the hosts are healthy."""
        usual = median_low(values)
        deviation = median_low(abs(value - usual) for value in values)
        scaled = usual * self.factor
        if self.is_share:  # scale the odds, so that a share that is high everywhere can still be exceeded
            scaled /= 1 - usual + scaled
        return max(usual + _DEVIATIONS * deviation, usual + self.margin, scaled)


SHARES = Rule(margin=0.05, factor=1.5, is_share=True, least=Ratio(0, 100 * 10**6))
DELAYS = Rule(margin=10 * 10**6, factor=3, is_share=False, least=Ratio(500 * 10**6, 1))


def rule_of(key: Key) -> Rule:
    return DELAYS if key.measure is Measure.WORKQUEUE else SHARES


def worst_episode(steps: Sequence[Ratio], limit: float) -> range:
    """The unbroken run of steps in which the most was lost beyond the limit."""
    best, best_excess, first, excess = range(0), 0.0, 0, 0.0
    for index, step in enumerate(steps):
        if excess <= 0:
            first, excess = index, 0.0
        excess += step.part - limit * step.whole
        if excess > best_excess:
            best, best_excess = range(first, index + 1), excess
    return best

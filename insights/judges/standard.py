"""The speed that a group of identical devices is held to, in one machine or across a fleet."""

import statistics
from collections.abc import Sequence


def standard_of(rates: Sequence[float], percent: float, on_record: float | None) -> float:
    """The median of those within `percent` of the fastest, so that no number of slow nodes can lower it."""
    share, standard = 1 - percent / 100, max(rates)
    for _ in range(2):  # the fastest of a large fleet lies far out, so the first median is too high
        standard = statistics.median([rate for rate in rates if rate >= standard * share])
    # Where the record vouches for most of the fleet, a few unusually fast cards do not make the rest slow.
    middle = statistics.median_high(rates)
    if on_record and middle >= on_record * (1 - percent / 200):
        return min(standard, middle)
    return standard


def of_twins(own: float, others: Sequence[float], percent: float) -> float:
    """For one device among its like in a machine. Of two, each is held to the other."""
    return others[0] if len(others) == 1 else standard_of([own, *others], percent, None)

"""The timing loop and its statistics, on a clock that the tests move."""

import itertools
import random
import tracemalloc

import builders
import pytest
from driving import perform
from msgspec.structs import replace

from backends.sensors import Reading
from insights.core import stats, store
from insights.core.result import Block
from insights.engine.telemetry import Log
from insights.engine.worker.search import climb, fastest
from insights.engine.worker.timing import Timer, is_done


class Device:
    """Takes work at once, and is done with it only when it is waited for."""

    def __init__(self, durations):
        self.now = self.queued = 0.0
        self._durations = iter(durations)
        self.timer = Timer(self._synchronize, clock=lambda: self.now)

    def step(self):
        if (seconds := next(self._durations, None)) is None:
            return None
        self.queued += seconds
        return 1

    def _synchronize(self):
        self.now, self.queued = self.now + self.queued, 0.0


def test_steps_of_one_and_nine_seconds_make_a_fifth_of_a_step_a_second():
    device = Device([1.0, 9.0])
    assert stats.rate(list(device.timer.blocks(device.step))) == pytest.approx(0.2)


def test_work_left_over_from_before_a_block_is_not_counted_and_its_own_is():
    device = Device([2.0])
    device.queued = 100.0
    assert device.timer.block(device.step, 1) == Block(count=1, seconds=2.0)


@pytest.mark.parametrize("epochs", [1, 2, 10])
def test_the_score_does_not_change_with_the_number_of_epochs(epochs):
    device = Device([0.01, 0.02, 0.06] * 50 * epochs)
    result = builders.result(tier="classic", blocks=tuple(device.timer.blocks(device.step)))
    assert result.score == pytest.approx(10 * 3 / 0.09)


def test_blocks_grow_to_their_length_in_whole_rounds():
    device = Device(itertools.repeat(0.001))
    sizes = [block.count for block in itertools.islice(device.timer.blocks(device.step, multiple=7), 6)]
    assert sizes[0] == 7 and sizes[-1] == 203


def test_measuring_stops_once_settled_or_out_of_time_and_a_soak_only_then():
    steady, noisy = builders.blocks(5000), builders.blocks(5000, wobble=0.05)
    assert is_done(steady, 20, stop_early=True) and not is_done(steady[:9], 20, stop_early=True)
    assert not is_done(noisy, 20, stop_early=True) and is_done(noisy, 5, stop_early=True)
    assert not is_done(steady, 20, stop_early=False)
    assert builders.result(blocks=noisy).settled is False


def test_one_step_that_outlasts_the_time_ends_the_measurement_unless_a_verdict_needs_more():
    slow = (Block(count=16, seconds=25.0),)
    assert is_done(slow, 2, stop_early=True) and not is_done(slow, 30, stop_early=True)
    assert not is_done(slow, 2, stop_early=False, fewest=3)


@pytest.mark.parametrize("spread", [0.03, 0.04, 0.05])
def test_the_seconds_that_are_advised_do_settle_the_speed(spread):
    noise = random.Random(0)

    def timed(seconds):
        return [Block(count=100, seconds=0.2 * noise.gauss(1, spread)) for _ in range(5 * seconds)]

    advised = [stats.seconds_for(timed(20), stats.TARGET_PERCENT) for _ in range(20)]
    assert sum(stats.interval_percent(timed(seconds)) <= stats.TARGET_PERCENT for seconds in advised) >= 18


def default_run(monkeypatch, steps, **case):
    """The blocks that a worker times, where its steps take these seconds in turn."""
    readings = itertools.accumulate(each for step in itertools.cycle(steps) for each in (0.0, step))
    monkeypatch.setattr(Timer.__init__, "__defaults__", (None, readings.__next__))
    return perform(batch=2, seconds=20, **case).blocks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "seconds", "enough"),
    [
        pytest.param((1.3, 1.4), 20, True, id="steady enough"),
        pytest.param((1.2, 1.5), 76, True, id="a laptop"),
        pytest.param((15.0,), 45, True, id="slow steps"),
        pytest.param((200.0,), 600, True, id="very slow steps"),
        pytest.param((1.0, 2.0), 180, False, id="a busy machine"),
        pytest.param((2.0, 9.0), 22, False, id="a hopeless one"),
    ],
)
def test_a_default_run_goes_on_until_it_can_be_ranked_but_a_given_time_is_kept(monkeypatch, steps, seconds, enough):
    blocks = default_run(monkeypatch, steps, most_seconds=180)
    assert stats.total(blocks).seconds == pytest.approx(seconds, abs=2) and stats.is_enough(blocks) == enough
    assert stats.total(default_run(monkeypatch, steps)[:-1]).seconds < 20


def test_no_seconds_are_advised_where_minutes_would_not_help():
    busy = [Block(count=16, seconds=seconds) for seconds in (22.0, 28.0, 27.0)]
    assert stats.seconds_for(busy, stats.TARGET_PERCENT) is None


def test_the_interval_holds_the_true_speed_95_times_in_100():
    noise, hits = random.Random(0), 0
    for _ in range(2000):
        blocks = [Block(count=100, seconds=noise.gauss(1, 0.02)) for _ in range(noise.choice([3, 10, 30]))]
        hits += abs(stats.rate(blocks) - 100) <= stats.interval_percent(blocks)
    assert 0.935 < hits / 2000 < 0.965


def test_a_day_long_soak_keeps_its_memory_flat_its_total_exact_and_its_file_small():
    blocks, log, held = stats.Series(stats.total), Log(), []
    reading = Reading(temperature_c=71.0, power_w=301.5, clock_mhz=1755, utilization_percent=99, throttle=("power",))
    for hour in range(24):
        if hour in (1, 22):  # tracing is slow, so it watches an early and a late stretch
            tracemalloc.start()
        for tick in range(3600):
            blocks.add(Block(count=2560, seconds=1.0))
            log.add(hour * 3600 + tick, reading, 3.5)
        if tracemalloc.is_tracing():
            held.append(tracemalloc.get_traced_memory()[0])
            tracemalloc.stop()
    assert max(held) < 2**19 and len(blocks.points) <= stats.MOST_POINTS
    assert stats.total(blocks.points) == Block(count=2560 * 86400, seconds=86400)
    soak = builders.result(phase="sustained", blocks=blocks.points, telemetry=(log.summary(86400),))
    assert soak.telemetry[0].energy_joules == pytest.approx(301.5 * 86400)
    eight_cards = builders.run(*(replace(soak, case=number) for number in range(16)))
    assert len(store.dumps(eight_cards)) < 5 * 10**6


def searched(speeds, first=16):
    trials = climb(first, lambda batch: speeds.get(batch, "out of memory"))
    return fastest(trials), trials[-1]


def test_the_batch_search_takes_the_fastest_that_fits():
    batch, last = searched({16: 100.0, 32: 180.0, 64: 200.0})
    assert (batch, last.batch, last.note) == (64, 128, "out of memory")


def test_the_batch_search_stops_where_doubling_no_longer_pays():
    batch, last = searched({2**power: min(2.0**power, 64) * 100 + power for power in range(4, 17)})
    assert (batch, last.batch) == (64, 256)


def test_the_batch_search_notices_a_spill_into_system_memory():
    batch, last = searched({16: 1000.0, 32: 1800.0, 64: 150.0, 128: 9999.0})
    assert (batch, last.batch) == (32, 64) and "spills" in last.note


def test_the_batch_search_goes_down_when_its_first_try_does_not_fit():
    assert searched({1: 5.0, 2: 9.0, 4: 12.0})[0] == 4
    assert searched({})[0] is None

"""Merging the partitions of a backlog whose records have no key."""

from random import Random
from types import SimpleNamespace

import pytest

from processors.commit import Delivery
from processors.kafka import levelling
from processors.kafka.levelling import Leveller


def fetch(times, receipt=None, size=0):
    return Delivery(receipt, [SimpleNamespace(time=time) for time in times], size=size)


def times_in(deliveries):
    return [event.time for delivery in deliveries for event in delivery.events]


def drain(backlog, random):
    """Read as a consumer does: any partition that is not ahead, and any number of its records."""
    leveller, left, released = Leveller(len(backlog)), dict(backlog), []
    while left:
        partition = random.choice([each for each in left if each not in leveller.ahead])
        count = random.randint(30, 60)
        times, left[partition] = left[partition][:count], left[partition][count:]
        left = {each: rest for each, rest in left.items() if rest}
        leveller.add(partition, fetch(times, (partition, times)), has_strays=True)
        for delivery in leveller.release(left):
            released.append(delivery)
            assert set(delivery.receipt[1]) <= set(times_in(released)), "acknowledged before its events were folded"
    assert not leveller.ahead
    return released


@pytest.mark.parametrize("run", [1, 25], ids=["in turn", "sticky"])
def test_a_backlog_comes_out_nearly_in_order_and_each_partition_s_receipts_in_order(run):
    random, backlog = Random(run), {partition: [] for partition in range(4)}
    for first in range(0, 4_000, run):
        backlog[random.randrange(4) if run > 1 else first % 4] += range(first, first + run)
    released = drain(backlog, random)
    times = times_in(released)
    assert sorted(times) == list(range(4_000))
    early = {time for each in released for time in each.receipt[1][-2:]}  # those after a fetch's median
    assert [time for time in times if time not in early] == sorted(set(times) - early)
    for partition, sent in backlog.items():
        assert [time for each in released if each.receipt[0] == partition for time in each.receipt[1]] == sent


def test_a_fast_clock_holds_its_partition_back_for_a_few_rounds_only():
    leveller = Leveller(2)
    leveller.add(0, fetch([10**18]), has_strays=True)
    released = []
    for time in range(2 * levelling.MAX_ROUNDS):
        assert 0 in leveller.ahead
        leveller.add(1, fetch([time]), has_strays=True)
        released += leveller.release([0, 1])
    assert 10**18 in times_in(released)


def test_neither_late_events_nor_a_few_early_ones_move_a_fetch_s_turn():
    leveller = Leveller(3)
    leveller.add(0, fetch([*range(30, 40), *range(5)], "late at its end"), has_strays=True)
    leveller.add(1, fetch([10, 11, 10**18, 12, 10**18], "early"), has_strays=True)
    leveller.add(2, fetch(range(20, 25), "plain"), has_strays=True)
    assert [each.receipt for each in leveller.release(())] == ["early", "plain", "late at its end"]


def test_keyed_records_neither_wait_nor_are_waited_for():
    leveller = Leveller(3)
    leveller.add(0, fetch([9, 8]), has_strays=False)
    assert times_in(leveller.release([0, 1, 2])) == [9, 8]
    leveller.add(1, fetch([20]), has_strays=True)
    assert times_in(leveller.release([0, 1])) == [20]


def test_a_partition_that_gives_nothing_is_not_waited_for_long():
    leveller = Leveller(2)
    leveller.add(0, fetch([1]), has_strays=True)
    assert not list(leveller.release([1]))
    assert not any(list(leveller.tick(is_busy=True)) for _ in range(2 * levelling.MAX_IDLE_TICKS))
    assert [times_in(leveller.tick(is_busy=False)) for _ in range(levelling.MAX_IDLE_TICKS)][-2:] == [[], [1]]


def test_what_is_held_is_bounded_in_bytes():
    leveller = Leveller(3)
    for partition in (0, 1):
        leveller.add(partition, fetch([partition], size=levelling.MAX_HELD_BYTES), has_strays=True)
    assert times_in(leveller.release([2])) == [0]

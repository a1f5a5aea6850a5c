import signal
import threading
import time
from concurrent.futures import Future

import pytest

from amibisect.core.clock import CancellableClock, Cancelled, result_of
from amibisect.core.errors import Interrupted
from amibisect.sandbox.clocks import START, Deadlock, Killed, SkippingClock


def test_threads_run_in_order_of_time_and_then_of_arrival(clock):
    seen = []

    def tick(name, period):
        for _ in range(2):
            clock.sleep(period)
            seen.append((clock.now() - START, name))

    threads = [clock.spawn(lambda a=each: tick(*a)) for each in (("a", 3), ("b", 2), ("c", 3))]
    for thread in threads:
        result_of(clock, thread)

    assert seen == [(2, "b"), (3, "a"), (3, "c"), (4, "b"), (6, "a"), (6, "c")]


def test_a_wait_ends_at_the_first_result_or_at_its_timeout(clock):
    slow, fast = clock.spawn(lambda: clock.sleep(100)), clock.spawn(lambda: clock.sleep(10))

    clock.wait([slow, fast], 50)
    assert clock.now() == START + 10
    clock.wait([slow], 50)
    assert (clock.now(), slow.done()) == (START + 60, False)


def test_cancelling_wakes_a_sleeper_at_once(clock):
    view = CancellableClock(clock)
    sleeper = clock.spawn(lambda: view.sleep(1000))
    clock.sleep(1)

    view.cancel()

    with pytest.raises(Cancelled):
        result_of(clock, sleeper)
    assert clock.now() == START + 1


def test_waiting_for_nothing_is_an_error_and_not_a_hang(clock):
    with pytest.raises(Deadlock):
        clock.wait([Future()])


def test_a_killed_controller_cannot_clean_up_and_leaves_no_thread(cloud, clock):
    def worker():
        try:
            clock.sleep(1000)
        finally:
            cloud.aws.call("ec2", "DescribeInstances")

    def killer():
        clock.sleep(5)
        clock.kill()

    threads = [clock.spawn(worker), clock.spawn(killer), clock.spawn(worker)]
    with pytest.raises(Killed):
        clock.wait([Future()])
    clock.abandon()

    assert [type(thread.exception(0)) for thread in threads] == [Killed] * 3
    assert (cloud.calls, clock.now()) == ([], START + 5)
    assert cloud.aws.call("ec2", "DescribeInstances")["Reservations"] == []


def test_a_signal_reaches_the_main_thread_only_when_it_holds_the_baton(clock):
    seen, handled = [], threading.Event()

    def interrupt(number, _):
        handled.set()
        raise Interrupted(number)

    def worker():
        while not handled.wait(0.05):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        time.sleep(0.02)
        seen.append("worker")
        clock.sleep(1000)

    previous = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with pytest.raises(Interrupted):
            clock.wait([clock.spawn(worker)])
    finally:
        signal.signal(signal.SIGUSR1, previous)

    assert (seen, clock.now()) == (["worker"], START)


def test_sleeps_are_skipped_only_once_the_hosts_are_idle():
    clock, answers = SkippingClock(), [True, True, False]
    clock.busy = lambda: answers.pop(0)
    before = clock.now()

    clock.sleep(86400)

    assert answers == []
    assert 86400 <= clock.now() - before < 86400 + 600

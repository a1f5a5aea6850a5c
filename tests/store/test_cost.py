import pytest

from amibisect.store import events
from amibisect.store.state import RunState
from tests.support.plans import START, intent_for, small_plan

PLAN = small_plan()  # at $1 a minute


@pytest.fixture
def state():
    state = RunState.of(PLAN)
    state.apply(intent_for(PLAN, 0, deadline=START + 30 * 60), START)
    return state


def test_a_live_host_is_held_at_its_deadline_and_costs_no_more_afterwards(state):
    assert state.cost(START + 600) == 10
    assert state.committed() == state.cost(START + 86_400) == 35


def test_an_ended_host_gives_back_the_rest_but_costs_at_least_a_minute(state):
    state.apply(events.HostEnded("h1", START + 5), START + 5)
    assert state.committed() == 1


def test_a_refused_launch_costs_nothing_and_is_no_boot(state):
    state.apply(events.LaunchRefused("h1", "InsufficientInstanceCapacity"), START)
    assert (state.committed(), state.boots) == (0, 0)


def test_a_kept_host_counts_in_full_at_once(state):
    state.apply(events.HostKept("h1", "ssh"), START + 60)
    assert (state.cost(START + 60), state.live_hosts) == (35, [])

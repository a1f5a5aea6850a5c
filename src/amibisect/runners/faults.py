"""When a fault stays an error, when it becomes a verdict, and when it stops the run."""

from dataclasses import replace

from amibisect.core.errors import BlockedError
from amibisect.core.trial import Cause, Order, Outcome, Result, Trial
from amibisect.store.state import RunState

MOST_ERRORS_IN_A_ROW = 5

_SPOILS_THE_HOST = {Cause.UNREACHABLE, Cause.HOST_LOST, Cause.HARDWARE, Cause.IMAGE_GONE}


class NothingReachable(BlockedError):
    pass


def escalate(result: Result, order: Order, state: RunState) -> Result:
    """The same fault on a second host is no longer put down to the first host."""
    if result.outcome is not Outcome.ERROR or result.cause not in _SPOILS_THE_HOST:
        return result
    outcome = Outcome.FAIL
    earlier = state.trials
    if result.cause is Cause.UNREACHABLE:
        if not any_host_reached(state):
            return result
        outcome = Outcome(state.plan.launch.unreachable)
        earlier = _since_last_stop(state)  # the set-up may have been mended in between
    if state.plan.machine and result.cause is Cause.HARDWARE:
        return result  # there is no second host to clear this one
    if not any(_is_for(each, order) and each.result.cause is result.cause for each in earlier):
        return result
    again = "a second time" if state.plan.machine else "on a second host"
    return replace(result, outcome=outcome, reason=f"{again}, {result.reason}")


def require_hope(order: Order, state: RunState) -> None:
    """Raises if another host for `order` would only spend money."""
    recent = _since_last_stop(state)
    if state.plan.machine and recent and recent[-1].result.cause is Cause.HARDWARE:
        raise BlockedError(
            f"There is no other host to try: {recent[-1].result.reason}.",
            "`amibisect inspect` describes the fault.",
        )
    unreached = [each for each in recent if each.result.cause is Cause.UNREACHABLE]
    releases = unreached_releases(state)
    # Hosts that ran at once may all have had the one broken release.
    second_opinion = len(releases) == 1 and _release_of(order) not in releases
    if len(unreached) >= 2 and releases and not second_opinion:
        raise NothingReachable(
            f"No host could be reached, so the set-up is to blame and no release is. "
            f"The last: {unreached[-1].result.reason}.",
            "`amibisect setup --check` tests the instance profile and the route to SSM. Over SSH, "
            "check --ssh-cidr, --ssh-user and the security group.",
        )
    last = [each for each in recent if _is_for(each, order)][-MOST_ERRORS_IN_A_ROW:]
    if sum(each.outcome is Outcome.ERROR for each in last) == MOST_ERRORS_IN_A_ROW:
        raise BlockedError(
            f"{MOST_ERRORS_IN_A_ROW} {'trials' if state.plan.machine else 'hosts'} in a row gave "
            f"no result for {order.point}. "
            f"The last: {last[-1].result.reason}."
        )


def awaits_a_reachable_host(point: str, state: RunState) -> bool:
    """Whether another point should go first, to tell a broken release from a broken set-up."""
    return not any_host_reached(state) and any(
        each.order.point == point and each.result.cause is Cause.UNREACHABLE
        for each in _since_last_stop(state)
    )


def unreached_releases(state: RunState) -> set[str]:
    """Those whose hosts never answered, as long as no host has."""
    if any_host_reached(state):
        return set()
    recent = _since_last_stop(state)
    return {_release_of(each.order) for each in recent if each.result.cause is Cause.UNREACHABLE}


def any_host_reached(state: RunState) -> bool:
    return any(host.reached_at is not None for host in state.all_hosts)


def leaves_host_usable(trial: Trial) -> bool:
    return trial.outcome is not Outcome.ERROR and trial.result.cause not in _SPOILS_THE_HOST


def _since_last_stop(state: RunState) -> list[Trial]:
    return state.trials[state.trials_at_last_stop :]


def _release_of(order: Order) -> str:
    return order.target.image.release if order.target.image else ""


def _is_for(trial: Trial, order: Order) -> bool:
    return (trial.order.point, trial.order.check) == (order.point, order.check)

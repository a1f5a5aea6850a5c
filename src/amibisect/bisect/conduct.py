"""The stages of a bisection's run, in order. Each is skipped if the journal has its end."""

from amibisect.bisect.bisection import Bisection, belief_of
from amibisect.bisect.keeping import KeepFailing
from amibisect.runners.reuse import reusable_trials
from amibisect.runners.scheduler import Scheduler
from amibisect.store import events
from amibisect.store.open_run import OpenRun
from amibisect.store.runs import Store

KEEP_PROBLEM = "keep-problem"  # a key of the run's records


def conduct(run: OpenRun, store: Store, scheduler: Scheduler) -> None:
    plan = run.state.plan
    if not run.state.concluded:
        earlier = store.runs() if plan.reuse and not plan.machine else []
        others = [each for each in earlier if each.state.plan.run != plan.run]
        scheduler.drive(Bisection(run, reusable_trials(others)))
    if awaits_keeping(run):
        keeping = KeepFailing(run.state)
        scheduler.drive(keeping)
        if keeping.problem:
            run.append(events.Recorded(KEEP_PROBLEM, keeping.problem))


def has_work_left(run: OpenRun) -> bool:
    return not run.state.concluded or awaits_keeping(run)


def awaits_keeping(run: OpenRun) -> bool:
    state = run.state
    settled = KEEP_PROBLEM in state.records or any(host.kept for host in state.all_hosts)
    return state.plan.launch.keep_failed > 0 and not settled


def record_belief(run: OpenRun) -> None:
    """A search that stopped early still says what it knows."""
    if not run.state.concluded:
        run.append(events.Concluded(belief_of(run.state)))

"""`amibisect narrow`: from the first bad release to the packages at fault."""

import typer

from amibisect.cli import options as shared
from amibisect.cli.environment import environment_of
from amibisect.cli.run_options import DryRun, NewBudget


def register(app: typer.Typer) -> None:
    app.command()(narrow)


def narrow(
    context: typer.Context,
    name: shared.RunName = None,
    budget: NewBudget = None,
    dry_run: DryRun = False,
    region: shared.Region = None,
    profile: shared.Profile = None,
    yes: shared.Yes = False,
    as_json: shared.AsJson = False,
    out: shared.Out = None,
    store: shared.StoreLocation = None,
    redact: shared.Redact = None,
    no_redact: shared.NoRedact = False,
) -> None:
    """Find the packages at fault in a run's first bad release.

    It moves subsets of the changed packages onto the last good AMI and runs the same reproducer,
    then puts the culprits back on the bad AMI to see it pass. It shows the cost and asks first,
    and repeats no finished trial. Exit code 0 means that the packages were found, 3 that they were
    not or that no package is at fault, and 4 that AWS or a host prevented an answer.
    """
    from amibisect.cli.narrowing import narrow_run, show_plan
    from amibisect.cli.results import Presentation

    environment = environment_of(context)
    presentation = Presentation(as_json, out, not no_redact, tuple(redact or ()), narrowing=True)
    presentation.check()
    runs = environment.store(store, region, profile)
    if dry_run:
        show_plan(runs.read(name), budget, environment, presentation, dry_run=True)
        return
    with runs.open(name) as run:
        code = narrow_run(run, runs, environment, store, presentation, profile, budget, yes=yes)
    raise typer.Exit(code)

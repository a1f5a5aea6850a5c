"""`amibisect prune`, on a folder and on S3."""

import json

import pytest

from amibisect.core.units import DAY
from tests.support.plans import small_plan
from tests.support.s3_store import URL, Machines, finish_trial
from tests.support.sandbox import environment_for


@pytest.fixture(params=["folder", "s3"])
def place(request, cloud, monkeypatch, tmp_path):
    """The store's location, and a function that opens it with nothing cached."""
    if request.param == "s3":
        return URL, Machines(cloud, monkeypatch, tmp_path).store
    return tmp_path / "store", lambda: environment_for(cloud).store(str(tmp_path / "store"))


def files_of(store, run):
    stored = store.read(run)
    return sorted(path.name for path in stored.trial_folder(stored.state.trials[0]).iterdir())


def test_only_the_logs_of_old_runs_at_rest_are_deleted(place, cloud, cli, tmp_path):
    location, fresh_store = place

    def command(*arguments):
        return cli(*arguments, "--store", location, environment=environment_for(cloud))

    for name in ("old", "resumed", "recent"):
        cloud.clock.sleep(40 * DAY if name == "recent" else 0)
        with fresh_store().create(small_plan(run=name), {}) as run:
            finish_trial(run)
    fresh_store().write_history("nightly", "old", b"night")
    whole = ["collected", "output.log", "snapshot.json"]

    with fresh_store().open("resumed"):
        assert "Would delete" in command("prune", "--older-than", "30d", "--dry-run").out
        assert "Pass --yes" in command("prune", "--older-than", "30d").err
        assert files_of(fresh_store(), "old") == whole
        pruned = json.loads(command("prune", "--older-than", "30d", "--yes", "--json").out)
        assert (pruned["runs"], pruned["bytes"] > 0) == (["old"], True)
        assert "No logs in" in command("prune", "--older-than", "30d", "--yes").out

    store = fresh_store()
    assert [files_of(store, run) for run in ("old", "resumed", "recent")] == [
        ["snapshot.json"],
        whole,
        whole,
    ]
    assert [record for _, record in store.read_history("nightly")] == [b"night"]
    reported = command("report", "old", "--json", "--bundle", "--out", tmp_path / "out")
    assert [trial["outcome"] for trial in json.loads(reported.out)["trials"]] == ["fail"]


@pytest.mark.parametrize("age", ["30", "", "-1d", "soon"])
def test_an_age_must_have_its_unit(cli, age):
    finished = cli("prune", f"--older-than={age}", "--yes")
    assert (finished.code, "--older-than" in finished.err) == (2, True)

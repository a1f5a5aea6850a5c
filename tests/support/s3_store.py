"""A bucket in the sandbox, and machines that share nothing else."""

import itertools

from amibisect.sandbox.faults import Fault
from amibisect.store import events
from tests.support.plans import trial_of
from tests.support.sandbox import environment_for

BUCKET = "amibisect-nights"
URL = f"s3://{BUCKET}/team a/gpu"


def finish_trial(run, host="h1", log="CUDA error"):
    trial = trial_of(run.state.plan, 0, "fail", host)
    (run.trial_folder(trial) / "collected").mkdir(parents=True)
    (run.trial_folder(trial) / "output.log").write_text(log)
    (run.trial_folder(trial) / "collected" / "dmesg").write_text("Xid 79")
    (run.trial_folder(trial) / "snapshot.json").write_text("{}")
    run.append(events.TrialFinished(trial))
    return trial


class Machines:
    def __init__(self, cloud, monkeypatch, folder):
        self.cloud, self._monkeypatch, self._folder = cloud, monkeypatch, folder
        self._numbers = itertools.count()
        cloud.aws.call("s3", "CreateBucket", Bucket=BUCKET)

    def move(self, to=None):
        """Go to a machine with an empty disk, or back to a named one."""
        home = self._folder / f"machine-{next(self._numbers) if to is None else to}"
        for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME"):
            self._monkeypatch.setenv(name, str(home / name))

    def store(self, on=None):
        self.move(on)
        return environment_for(self.cloud).store(URL)

    def objects(self):
        listed = self.cloud.aws.call("s3", "ListObjectsV2", Bucket=BUCKET).get("Contents", ())
        return [each["Key"].removeprefix("team a/gpu/") for each in listed]

    def calls(self, operation):
        return [call.parameters for call in self.cloud.calls if call.action == f"s3:{operation}"]

    def break_s3(self):
        self.cloud.faults.inject("s3:*", Fault.SERVER_ERROR, times=None)

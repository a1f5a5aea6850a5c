import json

import pytest

from amibisect.runners.account.deploy import design_stack
from amibisect.sandbox.faults import Fault
from tests.support.sandbox import environment_for

STACKS = "cloudformation:DescribeStacks"


@pytest.fixture
def setup(cli, cloud):
    return lambda *flags: cli("setup", *flags, environment=environment_for(cloud))


def stack_in(status):
    found = {"StackId": "id", "StackStatus": status, "Description": "amibisect: hosts"}
    return {"Stacks": [found] if status else []}


@pytest.mark.filterwarnings("ignore:Tried to parse AWS")
def test_a_bare_account_from_first_use_to_ready(cli, make_cloud):
    cloud = make_cloud(ready=False)

    def setup(*flags):
        finished = cli("setup", "--json", *flags, environment=environment_for(cloud))
        return json.loads(finished.out)

    assert "--yes" in setup()["remedy"]
    assert "cloudformation:CreateStack" not in cloud.actions()

    created = setup("--yes")
    assert created["status"] == "created"
    assert set(created["outputs"]) == {"InstanceProfile", "SecurityGroup", "VpcId"}
    checked = setup("--check", "--instance-type", "g5.xlarge")
    assert checked["ready"]
    assert checked["instance_profile"] == created["outputs"]["InstanceProfile"]
    assert checked["security_groups"] == [created["outputs"]["SecurityGroup"]]

    updated = setup("--yes", "--bucket", "--github", "acme/gpu")
    assert updated["status"] == "updated"
    assert updated["outputs"]["Bucket"].startswith("amibisect-")  # as the policy expects
    assert ":role/amibisect/" in updated["outputs"]["WorkflowRole"]
    assert setup("--yes") == {**updated, "status": "unchanged"}


@pytest.mark.parametrize(
    ("host", "added"), [("token.actions.githubusercontent.com", False), ("x", True)]
)
def test_the_oidc_provider_is_added_only_if_the_account_has_none(aws, answers, host, added):
    listed = [{"Arn": f"arn:aws:iam::1:oidc-provider/{host}"}]
    answers["iam:ListOpenIDConnectProviders"] = {"OpenIDConnectProviderList": listed}
    assert design_stack(aws, None, vpc=None, bucket=None, github="a/b").github_provider == added


def test_a_stack_that_never_came_up_is_replaced_and_a_failure_is_explained(setup, answers):
    failed, creating = "ROLLBACK_COMPLETE", "CREATE_IN_PROGRESS"
    statuses = iter([failed, failed, "DELETE_IN_PROGRESS", None, creating, failed])
    events = [
        ("Sweep", "CREATE_FAILED", "Resource creation cancelled"),
        ("HostRole", "CREATE_FAILED", "not authorized to perform iam:CreateRole"),
        ("amibisect", creating, "User Initiated"),
        ("Bucket", "CREATE_FAILED", "an earlier attempt"),
    ]
    keys = ("LogicalResourceId", "ResourceStatus", "ResourceStatusReason")
    sent = []
    answers[STACKS] = lambda _: stack_in(next(statuses))
    answers["cloudformation:DeleteStack"] = lambda _: sent.append("delete")
    answers["cloudformation:CreateStack"] = lambda _: sent.append("create")
    answers["cloudformation:DescribeStackEvents"] = {
        "StackEvents": [dict(zip(keys, event, strict=True)) for event in events]
    }
    finished = setup("--yes")
    assert (finished.code, sent) == (4, ["delete", "create"])
    assert "HostRole: not authorized to perform iam:CreateRole" in finished.err


def test_somebody_elses_stack_of_that_name_is_not_overwritten(setup, answers):
    answers[STACKS] = {"Stacks": [{"StackId": "id", "StackStatus": "CREATE_COMPLETE"}]}
    finished = setup("--yes")
    assert (finished.code, "was not made by" in finished.err) == (4, True)


def test_an_operator_who_may_not_deploy_is_sent_to_an_administrator(setup, cloud, answers):
    answers[STACKS] = stack_in(None)
    cloud.faults.inject("cloudformation:CreateStack", Fault.DENIED)
    finished = setup("--yes")
    assert (finished.code, "--print-template" in finished.err) == (4, True)


def test_the_check_shows_offers_and_problems_together(setup, cloud):
    cloud.capacity.quotas["L-417A185B"] = 0
    finished = setup("--check", "--instance-type", "g5.xlarge", "--instance-type", "p5.48xlarge")
    assert finished.code == 4
    assert "$1.01 (Pricing API)" in finished.out
    assert "Error: p5.48xlarge needs 192 vCPUs" in finished.out


@pytest.mark.parametrize(
    "flags",
    [
        "--instance-type g5.xlarge --yes",
        "--price 0 --yes",
        "--check --bucket",
        "--check --print-policy",
        "--github a/b --no-github",
        "--github a/* --yes",
        "--check --price 0",
        "--check --tag team",
        "--check --secret hf_abc",
    ],
)
def test_wrong_flags_touch_nothing(setup, cloud, flags):
    assert setup(*flags.split()).code == 2
    assert cloud.calls == []

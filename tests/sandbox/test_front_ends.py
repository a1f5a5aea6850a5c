"""The same calls and faults, in this process and over HTTP."""

import http.client
from urllib.parse import urlsplit

import pytest

from amibisect.core.aws import NO_REPLY, AwsError, connect
from amibisect.sandbox.clocks import VirtualClock
from amibisect.sandbox.faults import Fault, Mishap
from tests.support.sandbox import boot, launch, launch_request, run_on

CALLS = [
    ("ec2", "DescribeInstances"),
    ("ec2", "DescribeVpcs"),
    ("ssm", "DescribeInstanceInformation"),
    ("sts", "GetCallerIdentity"),
    ("s3", "ListBuckets"),
]


@pytest.fixture(params=["in-process", "http"])
def reached(request, monkeypatch):
    if request.param == "in-process":
        return request.getfixturevalue("folder_cloud")
    cloud, variables = request.getfixturevalue("served_cloud")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    cloud.aws = connect(cloud.clock, None, None)
    return cloud


def test_a_command_runs_and_an_object_is_stored(reached):
    instance_id = boot(reached)
    reached.aws.call("s3", "CreateBucket", Bucket="results")
    reached.aws.call("s3", "PutObject", Bucket="results", Key="a/b", Body=b"\xff\0")

    assert run_on(reached, instance_id, "echo 'é <&>'")["StandardOutputContent"] == "é <&>\n"
    stored = reached.aws.call("s3", "GetObject", Bucket="results", Key="a/b")
    assert stored["Body"].read() == b"\xff\0"
    assert {"ec2:RunInstances", "ssm:SendCommand", "s3:PutObject"} <= reached.actions()


def test_every_service_words_each_fault_so_that_it_is_recognised(reached):
    kinds = {
        Fault.THROTTLE: "throttled",
        Fault.SERVER_ERROR: "transient",
        Fault.LOST_REPLY: "transient",
        Fault.EXPIRED: "signed_out",
        Fault.DENIED: "denied",
    }
    for service, operation in CALLS:
        for fault, kind in kinds.items():
            reached.faults.inject(f"{service}:*", fault)
            with pytest.raises(AwsError) as raised:
                reached.aws.call(service, operation, attempts=1)
            assert getattr(raised.value, kind), raised.value
        reached.aws.call(service, operation, attempts=1)


def test_a_lost_reply_has_taken_effect(reached):
    reached.faults.inject("ec2:RunInstances", Fault.LOST_REPLY)

    with pytest.raises(AwsError, match=NO_REPLY):
        reached.aws.call("ec2", "RunInstances", attempts=1, **launch_request(reached))

    assert len(reached.instances()) == 1


@pytest.mark.parametrize("key", [None, "testing"])
def test_the_server_refuses_a_request_without_its_secret(served_cloud, key):
    cloud, variables = served_cloud
    signed = f"AWS4-HMAC-SHA256 Credential={key}/20260101/us-east-1/ec2/aws4_request"
    connection = http.client.HTTPConnection(urlsplit(variables["AWS_ENDPOINT_URL"]).netloc)

    headers = {"Authorization": signed} if key else {}
    connection.request("GET", "/?Action=DescribeInstances", headers=headers)

    assert (connection.getresponse().status, cloud.calls) == (403, [])


def test_the_users_own_aws_settings_are_ignored(monkeypatch, tmp_path):
    from amibisect.sandbox.session import sealed_session

    (tmp_path / "config").write_text("this is not a config file")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "production")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")

    session = sealed_session("us-east-1", {})

    assert session.get_credentials().access_key == "sandbox"
    assert "127.0.0.1" not in session.client("sts").meta.endpoint_url


def test_a_new_cloud_remembers_nothing_of_the_last_but_has_the_same_ids(make_cloud):
    def groups(cloud):
        return {
            g["GroupId"] for g in cloud.aws.items("ec2", "DescribeSecurityGroups", "SecurityGroups")
        }

    seen = []
    for _ in range(2):
        with make_cloud() as cloud:
            before = groups(cloud)
            made = cloud.aws.call("ec2", "CreateSecurityGroup", GroupName="g", Description="g")
            assert groups(cloud) == before | {made["GroupId"]}
            seen.append(before)

    assert seen[0] == seen[1]


def test_a_burst_of_launches_is_throttled(cloud):
    with pytest.raises(AwsError, match="RequestLimitExceeded"):
        [
            cloud.aws.call("ec2", "RunInstances", attempts=1, **launch_request(cloud))
            for _ in range(8)
        ]

    assert 5 <= len(cloud.instances()) < 8


def test_hooks_see_the_cloud_before_and_after_a_call(cloud):
    counts = []
    for hooks in (cloud.before_call, cloud.after_call):
        hooks.append(lambda call: counts.append((call.action, len(cloud.instances()))))

    launch(cloud)

    assert counts == [("ec2:RunInstances", 0), ("ec2:RunInstances", 1)]


def test_random_faults_follow_their_seed(make_cloud):
    def history(seed):
        with make_cloud(clock=VirtualClock()) as cloud:
            cloud.faults.randomly(seed, {Fault.LOST_REPLY: 0.3, Mishap.LAUNCH_FAILURE: 0.5})
            for number in range(6):
                boot(cloud, ClientToken=str(number))
            return [call.at for call in cloud.calls], [each.reason for each in cloud.instances()]

    assert history(1) == history(1) != history(2)

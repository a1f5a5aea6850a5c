"""botocore lets out other exceptions than its own when it cannot sign a request."""

import pytest

from amibisect.core.aws import AwsError, connect


def refusal(clock, profile=None):
    with pytest.raises(AwsError) as raised:
        connect(clock, "us-east-1", profile).call("sts", "GetCallerIdentity", attempts=1)
    return raised.value


@pytest.fixture(autouse=True)
def nothing_is_sent(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")


def test_keys_past_their_stated_expiry_are_a_lapsed_sign_in(clock, monkeypatch):
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", "2020-01-01T00:00:00Z")
    assert refusal(clock).signed_out


@pytest.mark.parametrize("command", ["/no/such/program", "echo no JSON"])
def test_a_broken_credential_process_is_a_lapsed_sign_in(clock, monkeypatch, tmp_path, command):
    (tmp_path / "config").write_text(f"[profile broken]\ncredential_process = {command}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    assert refusal(clock, "broken").signed_out

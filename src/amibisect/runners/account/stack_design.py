"""What the stack will hold: its template and the choices that shape it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources

import yaml

from amibisect.core.errors import UsageError
from amibisect.runners.account import template
from amibisect.runners.account.names import SECRETS_PATH
from amibisect.runners.account.policy import operator_policy


@dataclass(frozen=True)
class StackDesign:
    vpc: str = ""
    bucket: bool = False
    github: str = ""  # OWNER/REPO
    github_provider: bool = False

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, str]) -> "StackDesign":
        owner = parameters.get("GitHubOwner")
        return cls(
            parameters.get("VpcId", ""),
            parameters.get("WithBucket") == "true",
            f"{owner}/{parameters.get('GitHubRepository', '')}" if owner else "",
            parameters.get("WithGitHubProvider") == "true",
        )

    def parameters(self) -> dict[str, str]:
        owner, _, repository = self.github.partition("/")
        return {
            "VpcId": self.vpc,
            "WithBucket": json.dumps(self.bucket),
            "GitHubOwner": owner,
            "GitHubRepository": repository,
            "WithGitHubProvider": json.dumps(self.github_provider),
        }

    def contents(self) -> dict[str, str]:
        """Each part of the stack, in words."""
        parts = {
            "Instance profile": f"SSM commands, ECR pulls, and parameters under {SECRETS_PATH}",
            "Security group": self.vpc and f"no inbound rule, in {self.vpc}",
            "Sweep": "a Lambda function that ends expired hosts, every 2 minutes",
            "Bucket": "private, and kept if the stack is deleted" if self.bucket else "",
            "Workflow role": self.github and f"for GitHub Actions on branches of {self.github}",
            "OIDC provider": "trusts GitHub's tokens" if self.github_provider else "",
        }
        return {name: purpose for name, purpose in parts.items() if purpose}


def parse_repository(typed: str) -> str:
    """OWNER/REPO. It goes into a trust policy, where a wildcard would admit strangers."""
    found = re.fullmatch(
        r"(?:https://github\.com/)?([\w-]+/[\w.-]+?)(?:\.git)?/?", typed.strip(), re.ASCII
    )
    if not found:
        raise UsageError(f"--github {typed!r} is not a repository.", "Write it as OWNER/REPO.")
    return found[1]


def render_template(partition: str) -> str:
    files = resources.files(template)
    document = yaml.safe_load(files.joinpath("stack.yaml").read_text("utf-8"))
    parts = document["Resources"]
    parts["Sweep"]["Properties"]["Code"]["ZipFile"] = files.joinpath("sweep.py").read_text("utf-8")
    parts["WorkflowRole"]["Properties"]["Policies"] = [
        {"PolicyName": "operator", "PolicyDocument": operator_policy(partition)}
    ]
    return json.dumps(document, indent=2)

"""What preparing a host came to, and what that means for the trial's result."""

from dataclasses import dataclass, field, replace

from amibisect.core.trial import Cause, HostFacts, Outcome, PackageState, Result


@dataclass(frozen=True)
class Prepared:
    refusal: Result | None = None  # the trial's result, if the reproducer must not run
    changed: bool = False  # what a setup script did earlier may be gone
    packages: PackageState | None = None
    verified: HostFacts = field(default_factory=HostFacts)  # what the result stands for

    def confirm(self, result: Result) -> Result:
        """A setup script or a reboot may have loaded something else since."""
        result = replace(result, packages=self.packages)
        if result.outcome not in (Outcome.PASS, Outcome.FAIL):
            return result
        for what, verified, found in (
            ("driver", self.verified.driver, result.facts.driver),
            ("kernel", self.verified.kernel, result.facts.kernel),
        ):
            if verified and found and found != verified:
                reason = f"the reproducer ran on {what} {found}, not {verified}"
                return replace(result, outcome=Outcome.SKIP, cause=Cause.PREPARATION, reason=reason)
        return result

"""Helpers for the tests of account checks and cleanup."""

from amibisect.core import tags
from amibisect.core.units import format_instant


def said(readiness, level):
    return "\n".join(str(each) for each in readiness.problems if each.level == level)


def tagged(run, expires, *kinds):
    """TagSpecifications. `expires` is an instant, or the tag's text."""
    text = expires if isinstance(expires, str) else format_instant(expires)
    labels = tags.as_aws({tags.RUN: run, tags.EXPIRES: text})
    return [{"ResourceType": kind, "Tags": labels} for kind in kinds or ("instance", "volume")]

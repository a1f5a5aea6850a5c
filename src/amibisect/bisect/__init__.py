"""The search for the release where a failure begins, and the loop that feeds it trials."""

from amibisect.bisect.library import search

__all__ = ["search"]

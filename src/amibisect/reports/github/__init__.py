"""Posting a report on a GitHub issue."""

"""Package lists as people paste them."""

from amibisect.evidence.listings.reader import parse_listing

__all__ = ["parse_listing"]

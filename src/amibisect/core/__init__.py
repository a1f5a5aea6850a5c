"""Shared types, errors, the clock and the connection to AWS."""

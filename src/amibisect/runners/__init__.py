"""Trials: getting a host, reaching it, and the scripts that run there."""

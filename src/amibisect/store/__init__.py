"""Journals and their files."""

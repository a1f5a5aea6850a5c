"""Snapshots, manifests, their differences and diagnosis rules. Free of I/O."""

"""The search, the loop that feeds it trials, and narrowing to packages."""

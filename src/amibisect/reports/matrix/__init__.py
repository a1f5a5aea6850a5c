"""What a run of a matrix shows and writes."""

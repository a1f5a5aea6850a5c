"""Files that make an existing scheduler run a matrix each night."""

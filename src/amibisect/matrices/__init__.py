"""Matrix files, their cells, their history and their schedules."""

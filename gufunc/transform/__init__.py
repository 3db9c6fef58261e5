"""General rewrites of the IR, from which schedules are made."""

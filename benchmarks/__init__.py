"""Workloads, and commands that measure gufunc on them. docs/performance.md has the results."""

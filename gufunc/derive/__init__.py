"""Derivatives: each mode turns a kernel, before it is prepared, into another ordinary kernel."""

"""Generalized ufuncs for GPUs and CPUs, from a plain loop over one row."""

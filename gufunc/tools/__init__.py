"""Tools around a ufunc that its calls do not need."""

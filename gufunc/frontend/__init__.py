"""From a Python function to a typed `Kernel`."""

from gufunc.frontend.capture import Captured, capture
from gufunc.frontend.interface import Interface, Parameter

__all__ = ["Captured", "Interface", "Parameter", "capture"]

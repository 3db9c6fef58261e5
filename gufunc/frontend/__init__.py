"""From a Python function to a typed `Kernel`."""

from gufunc.frontend.capture import Captured, capture
from gufunc.frontend.interface import Interface, Parameter
from gufunc.frontend.lower import lower

__all__ = ["Captured", "Interface", "Parameter", "capture", "lower"]

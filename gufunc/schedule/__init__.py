"""Chooses how a call's loops are bound to the hardware, and applies the transformations that bind them."""

from gufunc.schedule.geometry import Geometry, Machine, Placement
from gufunc.schedule.schedule import SERIAL, Schedule

__all__ = ["SERIAL", "Geometry", "Machine", "Placement", "Schedule"]

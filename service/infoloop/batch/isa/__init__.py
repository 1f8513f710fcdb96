"""Independent subspace analysis of the noise that drives a linear plant."""

from infoloop.batch.isa.analysis import METHODS, Method, isa
from infoloop.batch.isa.result import IsaResult

__all__ = ["METHODS", "IsaResult", "Method", "isa"]

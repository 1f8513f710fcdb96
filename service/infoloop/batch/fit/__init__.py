"""State-space models from logs, with the evidence for them."""

from infoloop.batch.fit.check import CheckResult, check
from infoloop.batch.fit.pipeline import fit
from infoloop.batch.fit.result import FitResult
from infoloop.batch.fit.structure import MAX_DELAY
from infoloop.batch.fit.subspace import MAX_ORDER

__all__ = ["MAX_DELAY", "MAX_ORDER", "CheckResult", "FitResult", "check", "fit"]

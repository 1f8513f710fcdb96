"""Identification in closed loop. `Experiment` takes each measurement and returns the next input."""

from infoloop.online.estimate import ArxModel, Estimate, Prediction
from infoloop.online.experiment import Experiment, Reply
from infoloop.online.spec import SessionSpec
from infoloop.online.warm import warm_up

__all__ = ["ArxModel", "Estimate", "Experiment", "Prediction", "Reply", "SessionSpec", "warm_up"]

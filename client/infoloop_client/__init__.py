"""Connect a plant to an infoloop server.

with Client() as client:
    session = client.session([Input("voltage", -12, 12)], ["speed"], sample_time=0.01, max_steps=2000)
    model = session.run(read=rig.read, apply=rig.apply)
"""

from infoloop_client._client import Client
from infoloop_client._errors import AccessDenied, InfoloopError, NotFound, OutOfOrder, Refused, Stalled, Unavailable
from infoloop_client._jobs import Environment, Job, JobFailed, Upload
from infoloop_client._results import Result, to_control, to_scipy
from infoloop_client._session import Session
from infoloop_client._values import Input, Log, Model, Notice, Output, Prediction, Reply, Status

__all__ = [
    "AccessDenied",
    "Client",
    "Environment",
    "InfoloopError",
    "Input",
    "Job",
    "JobFailed",
    "Log",
    "Model",
    "NotFound",
    "Notice",
    "OutOfOrder",
    "Output",
    "Prediction",
    "Refused",
    "Reply",
    "Result",
    "Session",
    "Stalled",
    "Status",
    "Unavailable",
    "Upload",
    "to_control",
    "to_scipy",
]

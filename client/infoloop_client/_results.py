"""A job's result, and any model as an object of python-control or SciPy."""

import io
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
import orjson

from infoloop_client._blocks import Equations
from infoloop_client._errors import InfoloopError


class Result(SimpleNamespace):
    """The fields of a result as attributes, with NumPy arrays: `result.state_space.A`, `result.warnings[0].code`."""

    @classmethod
    def parse(cls, archive: bytes) -> "Result":
        with np.load(io.BytesIO(archive)) as members:
            arrays = dict(members)

        def build(node: Any, place: str) -> Any:
            if isinstance(node, Mapping):
                return cls(**{name: build(item, f"{place}.{name}") for name, item in node.items()})
            if isinstance(node, list):
                return [build(item, f"{place}.{k}") for k, item in enumerate(node)]
            return arrays.get(place[1:], node)

        return build(orjson.loads(arrays["json"].item()), "")


class HasModel(Protocol):
    """A session's model, or the result of a fit or of lti-ica, from the client or from the library."""

    @property
    def state_space(self) -> Any: ...


def to_control(result: HasModel, *, nonlinear: bool = False) -> Any:
    """A discrete `control.StateSpace`, with the channels' names and the sample time.

    It maps `u - input_offset` to `x - output_offset`, and has those two as attributes.

    With `nonlinear`, a `control.NonlinearIOSystem` of the whole model, from u to x without offsets.
    """
    try:
        import control
    except ImportError as error:
        raise InfoloopError("missing_package", "to_control needs: pip install 'infoloop[control]'") from error
    # In python-control a dot parts a system's name from its signal's.
    names = {
        side: [name.replace(".", "_") for name in given]
        for side, field in (("inputs", "input_names"), ("outputs", "output_names"))
        if (given := getattr(result, field, None))
    }
    if not nonlinear:
        return _convert(result, control.ss, **names)
    equations = Equations(result.state_space, getattr(result, "nonlinear_model", None))
    outputs, inputs = result.state_space.D.shape
    return control.nlsys(
        lambda t, state, u, params: equations.step(state, u)[0],
        lambda t, state, u, params: equations.step(state, u)[1],
        states=equations.size,
        dt=getattr(result, "sample_time", None) or True,
        **{"inputs": inputs, "outputs": outputs} | names,
    )


def to_scipy(result: HasModel) -> Any:
    """A discrete `scipy.signal.StateSpace`, with the sample time and with offsets as in `to_control`."""
    from scipy.signal import StateSpace

    return _convert(result, StateSpace)


def _convert(result: HasModel, make: Any, **names: list[str]) -> Any:
    if (model := getattr(result, "state_space", None)) is None:
        raise InfoloopError("no_model", "give session.model(), or the result of a fit or of lti-ica")
    system = make(model.A, model.B, model.C, model.D, dt=getattr(result, "sample_time", None) or True, **names)
    system.input_offset, system.output_offset = model.input_offset, model.output_offset
    return system

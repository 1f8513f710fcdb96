"""95% bands of what a model says, by the delta method: `value +- t |derivatives along the model's errors|`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.systems.responses import Band, Responses, finite, responses
from infoloop.systems.state_space import StateSpace


@dataclass(frozen=True)
class Spread:
    """A model, and independent directions of its error, each one standard deviation long. Without them, no bands."""

    centre: StateSpace
    tangents: StateSpace | None = None
    """Its matrices have the directions along a first axis."""
    delay: Array | None = None
    """(directions, Du): the dead times' part in each direction, in samples."""
    quantile: float = 1.96

    def margin(self, errors: Array) -> Array:
        """The half width of the band, from derivatives with the directions along a first axis."""
        return finite(self.quantile * np.linalg.norm(errors, axis=0))

    def errors(self, function: Callable[[StateSpace], Array]) -> Array:
        """The derivatives of any smooth function of A, B and C, by central differences."""
        assert self.tangents is not None
        centre, slopes = self.centre, []
        for A, B, C in zip(self.tangents.A, self.tangents.B, self.tangents.C, strict=True):
            sizes = (
                np.abs(part).max() / np.abs(whole).max()
                for part, whole in ((A, centre.A), (B, centre.B), (C, centre.C))
            )
            nudge = 1e-6 / (max(sizes) + 1e-30)
            ends = [
                replace(centre, A=centre.A + h * A, B=centre.B + h * B, C=centre.C + h * C) for h in (nudge, -nudge)
            ]
            slopes.append((function(ends[0]) - function(ends[1])) / (2 * nudge))
        return np.array(slopes)

    def gain(self) -> Band | None:
        if (gain := self.centre.gain()) is None:
            return None
        if self.tangents is None:
            return Band(gain, None, None)
        # A gain is a ratio, with its slowest pole's distance from 1 below the line, so its interval leans as Fieller's.
        errors, below = self._spectra(np.zeros(1))[:, 0].real, np.zeros(len(self.tangents.A))
        if self.centre.order:
            pole, slopes = slowest_pole(self.centre, self.tangents)
            below = (slopes / (pole - 1)).real
        margin = self.margin(errors)
        lean = (self.quantile**2 * np.tensordot(below, errors, 1) / (margin + 1e-300)).clip(-0.8, 0.8)
        return Band(gain, gain - margin / (1 - lean), gain + margin / (1 + lean))

    def responses(self, sample_time: float | None, delay: Indices) -> Responses:
        """The responses of the model after each input's dead time."""
        curves = responses(self.centre, (), sample_time, delay)
        if self.delay is None:
            return curves
        period = sample_time or 1.0
        since = np.round(curves.time / period).astype(np.int64)[:, None, None] - delay
        times, places = np.unique(since.clip(0), return_inverse=True)
        margins = np.take_along_axis(self.margin(self.steps(times)[1]), places.reshape(since.shape), axis=0)
        # The response may begin as much earlier as the dead time may be shorter.
        margins = np.where(since < -self.margin(self.delay), 0.0, margins)
        angles = 2 * np.pi * period * curves.frequency
        spectrum = self.centre.frequency_response(angles)
        turned = self._spectra(angles) * np.exp(-1j * np.angle(spectrum))
        phase = turned.imag / (np.abs(spectrum) + 1e-300) - angles[:, None, None] * self.delay[:, None, None, :]
        magnitude = self._band(curves.magnitude.value, self.margin(turned.real))
        return replace(
            curves,
            step=self._band(curves.step.value, margins),
            magnitude=replace(magnitude, lower=np.maximum(magnitude.lower, 0.0)),  # type: ignore[arg-type]
            phase=self._band(curves.phase.value, np.degrees(self.margin(phase).clip(max=np.pi))),
        )

    def steps(self, times: Indices) -> tuple[Array, Array]:
        """The step response (times, Dx, Du) at rising times after the dead time, and its derivatives."""
        centre, (order, inputs) = self.centre, self.centre.B.shape
        tangents = self.tangents or replace(centre, **{name: getattr(centre, name)[None][:0] for name in "ABCD"})
        move, slope = np.eye(order + inputs), np.zeros((len(tangents.A), order + inputs, order + inputs))
        move[:order], slope[:, :order] = np.hstack([centre.A, centre.B]), np.dstack([tangents.A, tangents.B])
        moves, slopes, earlier = [move], [slope], np.maximum(times - 1, 0)
        gaps = np.diff(earlier, prepend=0)
        for _ in range(int(gaps.max()).bit_length() - 1):
            slopes.append(slopes[-1] @ moves[-1] + moves[-1] @ slopes[-1])
            moves.append(moves[-1] @ moves[-1])
        before, errors = _walk(np.array(moves), np.ascontiguousarray(np.moveaxis(np.array(slopes), 1, 3)), order, gaps)
        late, errors = (times > 0)[:, None, None], np.moveaxis(errors, 3, 0)
        # A last step gives the state at each time, between its neighbours, from which the dead time's part follows.
        view, seen = np.hstack([centre.C, centre.D]), np.dstack([tangents.C, tangents.D])
        state = np.where(late, move @ before, before)
        first = seen[:, None] @ before + view @ errors
        errors = np.where(late, (seen @ move + view @ slope)[:, None] @ before + view @ move @ errors, first)
        if self.delay is not None:
            errors -= (view @ move @ state - late * (view @ before)) / 2 * self.delay[:, None, None, :]
        return view @ state, errors

    def _spectra(self, angles: Array) -> np.ndarray:
        """The derivatives (directions, angles, Dx, Du) of `C (zI - A)^-1 B + D`."""
        assert self.tangents is not None
        centre, tangents = self.centre, self.tangents
        resolvent = np.linalg.inv(np.exp(1j * angles)[:, None, None] * np.eye(centre.order) - centre.A)
        outputs, inputs = (np.broadcast_to(np.eye(size), (len(angles), size, size)) for size in centre.D.shape)
        left, right = np.dstack([centre.C @ resolvent, outputs]), np.hstack([resolvent @ centre.B, inputs])
        stacked = np.block([[tangents.A, tangents.B], [tangents.C, tangents.D]])
        rows, columns = stacked.shape[1:]
        half = left.reshape(-1, rows) @ stacked.transpose(1, 0, 2).reshape(rows, -1)
        whole = half.reshape(len(angles), -1, columns) @ right
        return whole.reshape(len(angles), len(centre.C), len(stacked), -1).transpose(2, 0, 1, 3)

    @staticmethod
    def _band(value: Array, margin: Array | None) -> Band:
        return Band(value, None, None) if margin is None else Band(value, value - margin, value + margin)


def slowest_pole(centre: StateSpace, tangents: StateSpace) -> tuple[complex, np.ndarray]:
    """The pole of the largest modulus, and its derivatives."""
    poles, modes = np.linalg.eig(centre.A)
    slowest = np.abs(poles).argmax()
    return complex(poles[slowest]), np.linalg.pinv(modes)[slowest] @ tangents.A @ modes[:, slowest]


@kernel
def _walk(moves: Array, slopes: Array, order: int, gaps: Indices) -> tuple[Array, Array]:
    """`[state; input]` after each gap in a step of each input, and its derivatives, which have the directions last.

    `moves[k]` and `slopes[k]` advance them by `2^k` samples.
    """
    size, directions = moves.shape[1], slopes.shape[3]
    state, error = np.eye(size)[:, order:].copy(), np.zeros((size, size - order, directions))
    states, errors = np.empty((len(gaps), *state.shape)), np.empty((len(gaps), *error.shape))
    for index in range(len(gaps)):
        for k in range(len(moves)):
            if gaps[index] >> k & 1:
                moved = np.zeros_like(error)
                for i in range(order):
                    for j in range(size):
                        for m in range(size - order):
                            weight, value = moves[k, i, j], state[j, m]
                            for d in range(directions):
                                moved[i, m, d] += weight * error[j, m, d] + slopes[k, i, j, d] * value
                state, error = moves[k] @ state, moved
        states[index], errors[index] = state, error
    return states, errors

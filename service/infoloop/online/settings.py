"""The constants of the safety method, each with its reason. The `ablation` benchmark measures what its rules are worth.

Inputs are scaled: 0 at rest, and 1 at the farther bound. Outputs count in their room, the way from rest to a limit.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """No user needs to change these."""

    # The chance constraints and the filter.
    least_freedom: int = 60
    """A model with fewer degrees of freedom is a worse guide than the measurements alone."""
    significance: float = 5.0
    """The standard errors at which an input's effect, or a curve in it, has shown. Chance seldom reaches so many."""
    suspicion: float = 3.0
    """Deviations that make a model poor for the time being, since curves grow fast; or an output no longer quiet."""
    draws: int = 16
    """Enough posterior draws for the predictions' spread, and few enough for a step to take microseconds."""
    reserve: float = 0.02
    """The room that is kept free however exact the model seems."""
    nonlinear_reserve: float = 0.06
    """The same on a plant that is not linear; and it is added where an output has not been, in case it is not."""
    far_margin: float = 0.3
    """The most room that a distant prediction's margin takes. An integrator's would otherwise grow without end."""
    divergence: float = 2.5
    """The horizon ends where the impulse response has grown so many times, as that of a falsely unstable model does."""
    usual_peak: float = 3.5
    """The largest of a few hundred Gaussian errors, in deviations. Larger backtest errors widen the margins."""
    certainty: float = 2.0
    """Inside a margin, a move must help by this many of its own deviations, or a wrong model would steer."""
    replan: int = 4
    """A plan that the filter passes is followed for this many steps, since a search costs as much as all the rest."""

    # The input trust region.
    first_amplitude: float = 2e-3
    """Safe on any plant that needs more than 0.4% of its input to reach a limit."""
    first_low_pass: float = 6e-3
    """Lets the first amplitudes be held for as long as the probe likes."""
    increment: float = 0.05
    """What an amplitude gains in a dead time while nothing answers, and so the most that it oversteps a dead band."""
    exposure: float = 0.1
    """The room that an untested amplitude may move an output by, according to the model, before its effect shows."""
    most_growth: float = 10.0
    """A response that was hidden in the noise may be this much larger without reaching a limit."""
    least_growth: float = 2.0
    """Once there is a model, a fast mode that fills the room must not keep the low-passed input from growing."""
    starting_fill: float = 0.5
    """The room that the probe aims to fill. The rest is for resonances and slow modes, which go on building up."""
    nonlinear_fill: float = 0.7
    """Where the model is poor, inputs grow only until they fill this much: overdriving magnifies its errors."""
    poor_backtest: float = 1.5
    """A model is poor while its errors are this many times what it expects, and for good once a curve has shown."""
    rise: int = 4
    """The steps after its dead time in which a response shows, and feedback can answer it."""
    slow_lag: int = 24
    """The time constant of the low-passed input, which is what stirs a slow mode that a young model lacks."""
    repeats: int = 4
    """An amplitude counts as tested after so many steps at it, since a lone pulse shows little."""
    unanswered: float = 0.5
    """The share of an input's range that is allowed while a limited output may have a dead sensor."""

    # The monitors.
    gate: float = 7.0
    """Gaussian noise passes so many deviations less than once in a hundred million readings."""
    absurd: float = 10.0
    """A reading so many ranges outside all recent ones is an instrument's error code."""
    stand_ins: int = 5
    """After so many in a row, predictions are no substitute for readings."""
    memory: int = 120
    """The steps for which an alarm, a bad prediction or a standstill is remembered: several of most plants' lags."""
    large_crossing: float = 0.1
    """Beyond this share of the room, the model was wrong and not merely unlucky, so the session ends."""
    back_off: float = 0.25
    """After a smaller crossing, the inputs stay this much below those that led to it, and this much room stays free."""

    def near_times(self, max_delay: int) -> int:
        """How many steps ahead the predictions keep their whole margin, and so how many the backtest covers."""
        return max_delay + 2 * self.rise

"""A tour in under a minute: a motor identified inside its current limit, and hidden sources separated."""

from collections.abc import Callable, Mapping
from pathlib import Path

from infoloop_client import Client
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.compare import compare
from infoloop_sim.figures import draw_convergence, draw_separation, draw_trace, page
from infoloop_sim.loop import open_session, percent, play, progress_bar, separate
from infoloop_sim.rigs import dc_motor

_MOTOR_STEPS = 2000
_MIXTURE_STEPS = 8000


def demo(client: Client, picture: Path, report: Callable[[str, Mapping[str, str]], None]) -> None:
    """Run both plants, `report` the scores of each under a title, and save the figure."""
    curves = compare(client, dc_motor(), ["parameters", "prbs"], steps=_MOTOR_STEPS, runs=1)
    motor = curves["parameters"].runs[0]
    report(
        "DC motor, current held within 3 A", motor.scores() | {"error with a PRBS": percent(curves["prbs"].median[-1])}
    )

    plant = arx_ipa()
    session = open_session(client, plant, stop={"max_steps": _MIXTURE_STEPS})
    with progress_bar(plant.name, _MIXTURE_STEPS) as bar:
        mixture = play(session, plant, on_step=bar.update)
    separation = separate(client, session, plant)
    report("Hidden ARX process, 18 inputs and 18 mixed outputs", mixture.scores() | separation.scores())

    figure = page(12, 7.6)
    top, bottom = figure.subfigures(2, hspace=0.05)
    top.suptitle("A DC motor, identified inside its limits", fontweight="bold", fontsize="x-large")
    trace, convergence = top.subplots(1, 2, width_ratios=[3, 2])
    draw_trace(trace, motor)
    draw_convergence(convergence, {"infoloop": curves["parameters"], "PRBS, under the same limits": curves["prbs"]})
    bottom.suptitle("Six hidden sources, separated from a controlled mixture", fontweight="bold", fontsize="x-large")
    draw_separation(bottom, mixture, separation)
    figure.savefig(picture)

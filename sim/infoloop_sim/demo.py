"""A tour in under a minute: a motor identified inside its current limit, and hidden sources separated."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from infoloop_client import Client
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.compare import compare
from infoloop_sim.figures import draw_convergence, draw_separation, draw_trace, page
from infoloop_sim.loop import open_session, percent, play, progress_bar, separate
from infoloop_sim.rigs import lab_motor

_MOTOR_STEPS, _MOTOR_RUNS = 1000, 3
_MIXTURE_STEPS = 5000


def demo(client: Client, picture: Path, report: Callable[[str, Mapping[str, str]], None]) -> None:
    """Run both plants, `report` the scores of each under a title, and save the figure."""
    plant = arx_ipa()
    session = open_session(client, plant, stop={"max_steps": _MIXTURE_STEPS})
    with progress_bar(plant.name, _MIXTURE_STEPS) as bar:
        mixture = play(session, plant, on_step=bar.update)
    with ThreadPoolExecutor(1) as meanwhile:
        job = meanwhile.submit(separate, client, session, plant)
        ours, prbs = compare(client, lab_motor(), ["parameters", "prbs"], steps=_MOTOR_STEPS, runs=_MOTOR_RUNS).values()
        medians = f"{percent(ours.median[-1])}, against {percent(prbs.median[-1])} with a PRBS"
        motor = ours.runs[0]
        report("DC motor, current held within 3 A", motor.scores() | {f"median error of {_MOTOR_RUNS} runs": medians})
    separation = job.result()
    report("Hidden ARX process, 18 inputs and 18 mixed outputs", mixture.scores() | separation.scores())

    figure = page(12, 7.6)
    top, bottom = figure.subfigures(2, squeeze=False, hspace=0.05).flat
    top.suptitle("A DC motor, identified inside its limits", fontweight="bold", fontsize="x-large")
    trace, convergence = top.subplots(1, 2, width_ratios=[3, 2])
    draw_trace(trace, motor)
    draw_convergence(convergence, {"infoloop": ours, "PRBS, under the same limits": prbs})
    bottom.suptitle("Six hidden sources, separated from a controlled mixture", fontweight="bold", fontsize="x-large")
    draw_separation(bottom, mixture, separation)
    figure.savefig(picture)

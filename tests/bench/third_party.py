"""The loop through a real server, under output limits and with no options, on simulators that others wrote.

They are the TCLab emulator, gym-electric-motor's permanently excited DC motor with its own load, and pcgym's four tanks
and exothermic reactor. The last three have no sensor noise, so a little is added. Each runs for 800 steps.
"""

import contextlib
import io
import random

import numpy as np

from infoloop_client import Client, Input, Output
from tests.bench.harness import server


def heater_board(seed):
    import tclab

    random.seed(seed)
    with contextlib.redirect_stdout(io.StringIO()):
        lab = tclab.TCLabModel(synced=False)
    lab.tlast = 0.0

    def advance(u):
        lab.Q1(u[0])
        lab.Q2(u[1])
        lab.update(lab.tlast + 10)
        return [lab.T1, lab.T2]

    return [Input(name, 0, 100) for name in ("Q1", "Q2")], [Output(name, max=45) for name in ("T1", "T2")], advance, 0


def dc_motor(seed):
    import gym_electric_motor as gem

    env = gem.make("Cont-SC-PermExDc-v0", visualization=[], constraints=(), tau=1e-3).unwrapped
    env.reset(seed=seed)
    system = env.physical_system
    chosen = [system.state_names.index(name) for name in ("i", "omega")]

    def advance(u):
        (state, _), *_ = env.step(np.array(u))
        return (state * system.limits)[chosen]

    return [Input("duty", -1, 1)], [Output("current", -40, 40), Output("speed", -120, 120)], advance, [0.1, 0.1]


def process(name, state, inputs, sample_time, measured):
    """A pcgym model, in its own units. It needs a set point, though none is used."""
    from pcgym import make_env

    steps, tracked = 2000, {"four_tank": "h3", "cstr": "T"}[name]
    space = {
        "low": np.array([channel.min for channel in inputs]),
        "high": np.array([channel.max for channel in inputs]),
    }
    bounds = {"low": np.zeros(len(state) + 1), "high": np.full(len(state) + 1, 1e3)}
    env = make_env(
        {
            "model": name,
            "N": steps,
            "tsim": steps * sample_time,
            "x0": np.array([*state, 0.0]),
            "SP": {tracked: [0.0] * steps},
        }
        | {"a_space": space, "o_space": bounds, "normalise_a": False, "normalise_o": False}
    )
    env.reset()
    for _ in range(600):
        env.step(np.array([channel.rest for channel in inputs]))
    return lambda u: env.step(np.array(u))[0][measured]


def four_tanks(_):
    inputs = [Input(name, 1, 10, rest=5) for name in ("v1", "v2")]
    outputs = [Output("h1", 0.03, 0.14), Output("h2", 0.05, 0.2)]
    return inputs, outputs, process("four_tank", [0.08, 0.1, 0.18, 0.1], inputs, 10, [0, 1]), 3e-4


def reactor(_):
    inputs = [Input("jacket", 290, 310, rest=298)]
    return inputs, [Output("temperature", max=345)], process("cstr", [0.9, 321], inputs, 0.25, [1]), 0.05


def trial(client, plant, seed):
    inputs, outputs, advance, noise = plant(seed)
    rng, xs = np.random.default_rng(seed), []

    def apply(u):
        xs.append(advance(u) + np.multiply(noise, rng.standard_normal(len(outputs))))

    apply([channel.rest for channel in inputs])
    session = client.session(inputs, outputs, max_steps=800, seed=seed)
    model = session.run(lambda: xs[-1], apply)
    limits = np.array([[-np.inf if output.min is None else output.min, output.max] for output in outputs]).T
    used = ((np.array(xs)[:, None] - xs[0]) / (limits - xs[0])).max()
    return used, session.status().notice.code, {warning.code for warning in model.warnings}


def rows(quick):
    with server() as served, Client(served.url) as client:
        for plant in (heater_board, dc_motor, four_tanks, reactor):
            used, endings, warnings = zip(
                *(trial(client, plant, seed) for seed in range(1 if quick else 5)), strict=True
            )
            yield {
                "plant": plant.__name__.replace("_", " "),
                "runs": len(used),
                "with a crossing": int(np.sum(np.array(used) > 1)),
                "most room used": max(used),
                "least": min(used),
                "endings": ", ".join(sorted(set(endings))),
                "warnings": ", ".join(sorted(set().union(*warnings))),
            }

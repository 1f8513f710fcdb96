"""One step in process, beside the paper's recipe and padasip's recursive least squares.

The recipe is rendered plainly: a general solver (SLSQP) for the quadratic program on the box, and a dense update of
the inverse precision. padasip only learns, with one filter for each output. All three see the same plant, in turns.
"""

import time

import numpy as np
import padasip
from scipy.optimize import minimize

from infoloop.online import Experiment, SessionSpec, warm_up
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.rigs import dc_motor
from tests.bench.harness import duration

TURN = 100


class Recipe:
    def __init__(self, outputs, inputs, order, bound):
        size = order * (outputs + inputs)
        self.new, self.bounds = slice(order * outputs, order * outputs + inputs), [(-bound, bound)] * inputs
        self.mean, self.covariance, self.scale = np.zeros((outputs, size)), 100 * np.eye(size), np.eye(outputs)
        self.r, self.rng = np.zeros(size), np.random.default_rng(0)

    def step(self, x):
        self.learn(np.array(x))
        past_x, past_u = np.split(self.r, [self.new.start])
        self.r = np.concatenate([x, past_x[: -len(x)], np.zeros(len(self.bounds)), past_u[: -len(self.bounds)]])
        self.r[self.new] = self.choose()
        return self.r[self.new]

    def learn(self, x):
        spread, error = self.covariance @ self.r, x - self.mean @ self.r
        gain = 1 / (1 + self.r @ spread)
        self.mean += gain * np.outer(error, spread)
        self.scale += gain * np.outer(error, error)
        self.covariance -= gain * np.outer(spread, spread)

    def choose(self):
        G, g = self.covariance[self.new, self.new], self.covariance[self.new] @ self.r
        G, g = G / G.trace(), g / G.trace()
        start = self.rng.uniform(*np.transpose(self.bounds))
        return minimize(
            lambda u: (-u @ G @ u - 2 * g @ u, -2 * (G @ u + g)), start, jac=True, bounds=self.bounds, method="SLSQP"
        ).x


class Padasip(Recipe):
    def __init__(self, *shape):
        super().__init__(*shape)
        self.filters = [padasip.filters.FilterRLS(len(self.r), mu=1, w="zeros") for _ in self.mean]

    def learn(self, x):
        for value, rls in zip(x, self.filters, strict=True):
            rls.adapt(value, self.r)

    def choose(self):
        return self.rng.uniform(*np.transpose(self.bounds))


def step_times(loops, turns):
    """Each loop is a plant and a function from a reading to an input. The first five turns are left out."""
    times = {name: [] for name in loops}
    for _ in range(turns):
        for name, (plant, step) in loops.items():
            for _ in range(TURN):
                x, start = plant.read(), time.perf_counter()
                u = step(x)
                times[name].append(time.perf_counter() - start)
                plant.apply(u)
    return {name: values[5 * TURN :] for name, values in times.items()}


def ours(plant, **fields):
    experiment = Experiment(SessionSpec(**plant.spec(**fields)))
    return plant, lambda x: experiment.step(x).u


def rows(quick):
    warm_up()
    shape = 18, 18, 3, 0.2
    loops = {
        "18 x 18, horizon 1": ours(arx_ipa(), design={"horizon": 1}),
        "18 x 18, the paper's recipe": (arx_ipa(), Recipe(*shape).step),
        "18 x 18, padasip": (arx_ipa(), Padasip(*shape).step),
    }
    times = step_times(loops, 7 if quick else 20)
    for name, values in times.items():
        ratio = np.median(values) / np.median(times["18 x 18, horizon 1"])
        yield {"step": name, "median": duration(np.median(values)), "over ours": ratio}
    loops = {
        "motor, orders given": ours(dc_motor(), limits=False, model={"ar_order": 1, "input_order": 1}),
        "motor, orders unknown": ours(dc_motor(), limits=False),
        "motor, orders unknown, output limits": ours(dc_motor()),
        "18 x 18, horizon 1": ours(arx_ipa(), design={"horizon": 1}),
        "18 x 18, looking ahead": ours(arx_ipa()),
        "18 x 18, looking ahead, orders unknown": ours(arx_ipa(), model={}),
    }
    for name, values in step_times(loops, 10 if quick else 100).items():
        median, tail, worst = map(duration, np.quantile(values, [0.5, 0.999, 1]))
        yield {"step": name, "median": median, "p99.9": tail, "worst": worst}

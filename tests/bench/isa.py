"""Independent subspace analysis beside scikit-learn's FastICA and picard.

Each peer gets its default settings and infoloop's own grouping, with the sizes unknown. The mixtures have no dynamics,
so all three do the same job. The whole job adds ARX dynamics (I = J = 3, as many inputs as outputs), and is set against
FastICA alone on the true innovations. Times and Amari indices are medians over draws. Peak memory includes the data.
"""

from statistics import median

import numpy as np
from picard import picard
from sklearn.decomposition import FastICA

from infoloop.batch.isa import isa
from infoloop.batch.isa.structure import Structure
from infoloop.batch.regression import Lags
from infoloop_sim import sources
from infoloop_sim.scores import amari_index, relative_error
from tests.batch.isa.cases import driven, mixture
from tests.bench.harness import duration, in_fresh_process, interleaved, timed

FAMILIES = {
    "3D-geom": sources.geometric,
    "ABC": sources.letters,
    "faces": sources.faces,
    "heavy-tailed": sources.heavy_tailed,
}


def rows(quick):
    samples, seeds = (10_000, range(1)) if quick else (50_000, range(3))
    for name, family in FAMILIES.items():
        yield beside_peers(name, [mixture(family(), samples, seed) for seed in seeds])
    for name, family in FAMILIES.items():
        yield whole_job(name, [driven(family(), samples, seed, 3, 3) for seed in seeds])
    for samples in (20_000,) if quick else (50_000, 500_000):
        (seconds, index), peak = in_fresh_process(wide_job, samples)
        yield {"channels": 64, "rows": samples, "time": duration(seconds), "peak MB": peak, "Amari %": index}


def beside_peers(name, cases):
    methods = {"ICA stage": ica_stage, "FastICA": fast_ica, "picard": picard_ica}
    runs = [interleaved({key: lambda f=f, x=case.x: f(x) for key, f in methods.items()}, rounds=1) for case in cases]
    seconds = {key: median(run[key] for run in runs) for key in methods}
    row = {"sources": name}
    for key, method in methods.items():
        row[key] = duration(seconds[key])
        row[f"{key}, Amari %"] = median(amari(case, *method(case.x)) for case in cases)
    return row | {"lead over the faster peer": min(seconds["FastICA"], seconds["picard"]) / seconds["ICA stage"]}


def whole_job(name, cases):
    ours, peer, index, gain = map(median, zip(*map(one_job, cases), strict=True))
    return {
        "sources": name,
        "whole job": duration(ours),
        "over FastICA alone": ours / peer,
        "Amari %": index,
        "dynamics closer than least squares by": gain,
    }


def one_job(case):
    def job():
        return isa(case.x, case.u, ar_order=3, input_order=3)

    seconds = interleaved({"ours": job, "peer": lambda: FastICA(random_state=0).fit(case.innovations)}, rounds=3)
    result, lags = job(), Lags(case.x, case.u, 3, 3)
    plain = lags.model(lags.factor().solve(lags.width))
    errors = [relative_error(np.hstack([*model.F, *model.B]), case.coefficients) for model in (plain, result.observed)]
    return seconds["ours"], seconds["peer"], amari(case, result.demixing, result.groups), errors[0] / errors[1]


def wide_job(samples):
    family = sources.heavy_tailed((1, 2, 2, 3, 3, 3, 4, 4, 4, 6) * 2)
    isa(driven(sources.letters("AB"), 2000, 0, 1, 1).x)  # loads the kernels
    case = driven(family, samples, 0, 3, 3, inputs=8)
    x, u, mixing, groups = case.x, case.u, case.mixing, case.groups
    del case
    seconds, result = timed(lambda: isa(x, u, ar_order=3, input_order=3))
    return seconds, 100 * amari_index(result.demixing @ mixing, result.groups, groups)


def amari(case, demixing, groups):
    return 100 * amari_index(demixing @ case.mixing, groups, case.groups)


def ica_stage(x):
    result = isa(x, ar_order=0, method="ica")
    return result.demixing, result.groups


def fast_ica(x):
    model = FastICA(random_state=0)
    y = model.fit_transform(x)
    return model.components_, grouped(y.T)


def picard_ica(x):
    whitener, rotation, y = picard(x.T, random_state=0)
    return rotation @ whitener, grouped(y)


def grouped(y):
    return Structure(np.ascontiguousarray(y, np.float32), None, np.random.default_rng(0)).groups

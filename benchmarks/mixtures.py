"""Train on mixtures whose bridge is known exactly, and report the conditional error, cBW2-UVP."""

import argparse

import numpy as np

import asbm
from asbm.evaluation import MixturePair, cbw2_uvp
from benchmarks.workers import one_core_each

ROWS = 200_000


def score(pair: MixturePair, nfe: int, minutes: float) -> str:
    rng = np.random.default_rng(pair.draw)
    source, target = pair.source(ROWS, rng), pair.target(ROWS, rng)
    model = asbm.fit(source, target, epsilon=pair.epsilon, nfe=nfe, minutes=minutes, scale="none")
    error = cbw2_uvp(model.translate, pair)
    floor = cbw2_uvp(lambda x: pair.transport(x, rng), pair)
    return f"{pair}, nfe {nfe}: {model.card.steps} steps, {error:.2f} (exact sampler {floor:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=5, help="for each run, on one core")
    parser.add_argument("--epsilon", type=float, default=1)
    parser.add_argument("--nfe", type=int, default=4)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[2, 16, 64, 128])
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    with one_core_each() as pool:
        jobs = [
            pool.submit(score, MixturePair(d, options.epsilon, draw), options.nfe, options.minutes)
            for d in options.dimensions
            for draw in options.draws
        ]
        for job in jobs:
            print(job.result(), flush=True)


if __name__ == "__main__":
    main()

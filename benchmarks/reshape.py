"""Reshaping on features, against the exact bridge between images of unit Gaussian pixels."""

import argparse

import numpy as np

import asbm
from asbm.evaluation import gaussian_bridge

EPSILON, SHAPE = 0.25, (32, 32, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=("asbm", "dsbm"), default="asbm")
    parser.add_argument("--minutes", type=float, default=3)
    options = parser.parse_args()
    source, target, x = np.random.default_rng(0).standard_normal((3, 3000, *SHAPE), np.float32)
    keys = {"minutes": options.minutes, "scale": "none", "reshape": {"features": True}}
    model = asbm.fit(source, target, options.method, EPSILON, **keys)
    exact = float(gaussian_bridge(1, 1, EPSILON).cross[0, 0])
    for backward in (False, True):
        y = model.translate(x, backward)
        print(
            f"After {model.card.steps} steps: covariance {(x * y).mean() / x.var():.4f} "
            f"(exact {exact:.4f}), variance {y.var():.4f} (exact 1)"
        )


if __name__ == "__main__":
    main()

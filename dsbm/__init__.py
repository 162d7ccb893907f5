"""DSBM and α-DSBM: the continuous Markov projection, learned by matching drifts."""

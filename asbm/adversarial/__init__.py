"""ASBM: the discrete Markov projection, learned by a generator and a critic."""

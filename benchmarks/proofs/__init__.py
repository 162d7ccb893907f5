"""Trained bridges against exact answers: ``python -m benchmarks.proofs``."""

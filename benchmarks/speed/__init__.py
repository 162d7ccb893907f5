"""Times and peak memory: ``python -m benchmarks.speed``. Run it on a quiet machine."""

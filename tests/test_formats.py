"""Files saved in a released format must always open. Never regenerate these fixtures."""

import shutil

import numpy as np
import pytest
from support import ROOT

import asbm

FIXTURES = ROOT / "tests" / "fixtures" / "format1"
RUNS = ["asbm-images", "asbm-table", "dsbm-images", "dsbm-table"]


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.parametrize("file", ["", "model.safetensors"])
def test_a_model_gives_its_recorded_output(name, file):
    model, recorded = (
        asbm.load(FIXTURES / name / file, "cpu", "fp32"),
        np.load(FIXTURES / f"{name}.npz"),
    )
    for x, y, backward in (("source", "forward", False), ("target", "backward", True)):
        np.testing.assert_allclose(model.translate(recorded[x], backward), recorded[y], atol=1e-4)


@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_run_resumes_to_its_recorded_end(name, tmp_path):
    run, recorded = (
        shutil.copytree(FIXTURES / name, tmp_path / name),
        np.load(FIXTURES / f"{name}.npz"),
    )
    model = asbm.fit(recorded["source"], recorded["target"], config=run / "config.yaml", out=run)
    assert (asbm.load(FIXTURES / name).card.steps, model.card.steps) == (6, 8)
    np.testing.assert_allclose(model.translate(recorded["source"]), recorded["finished"], atol=2e-3)

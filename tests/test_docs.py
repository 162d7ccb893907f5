"""The docs' examples run, on small stand-ins for the reader's data, and their tables are true."""

import inspect
import re
import shlex
from importlib import import_module

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from support import ROOT, noise_images, save_celeba, save_folder, tiny

from asbm.api import comparing, fitting, running
from asbm.bridges import Space
from asbm.evaluation import bench, report
from asbm.images import kind, networks
from asbm.runs.kinds import kind_named
from asbm.runs.reading import merge, parse_overrides, shipped
from asbm.runs.recipes import resolve
from asbm.runs.schema import Config, flatten, validate

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(code):
    """The arguments of each line that runs asbm. Under torchrun, those of one process."""
    for line in code.replace("\\\n", "").splitlines():
        if found := re.search(r"^asbm (.*)|\b(train|translate|eval)\.py(.*)", line):
            yield shlex.split("".join(found.groups("")), comments=True)


def shortened(request):
    """A few steps of a narrow network, and for a paper's config on small images."""
    changes = {"train.steps": 2, "train.batch_size": 4, "net.channels": [8], "nfe": 1}
    keys = flatten(request)
    if keys.get("data.dataset") == "celeba":
        name = "celeba128_asbm_online" if keys.get("reshape.features") else request["method"]
        changes = merge(tiny(name), changes)
        changes = merge(changes, {"data.image_size": 8, "net.attention": []})
    if keys.get("schedule.kind") == "iterative":
        changes = merge(changes, {"schedule.rounds": 0})
    return merge(request, changes)


@pytest.fixture
def reader(page, tmp_path, monkeypatch, frames, weights):
    """A working directory with the files that the docs speak of, and every budget cut short."""
    monkeypatch.chdir(tmp_path)
    for folder in ("photos", "slides"):
        for i, name in enumerate(("trainA", "trainB", "testA", "testB")):
            save_folder(tmp_path / folder / name, noise_images(5, seed=i))
    save_folder(tmp_path / "other-tool" / "translated", noise_images(5, seed=5))
    if "celeba" in page.read_text(encoding="utf-8"):
        save_celeba(tmp_path / "data", 80)
    frames[0].to_csv("before.csv")
    frames[1].to_parquet("after.parquet")
    obs = pd.DataFrame({"condition": ["ctrl", "stim"] * 120, "cell_type": [*"TTBB"] * 60})
    values = np.random.default_rng(0).normal(size=(240, 3))
    anndata.AnnData(values, obs.rename(str)).write_h5ad("cells.h5ad")
    train, local = fitting.train, weights / "inception.pt"
    for module in (fitting, running, comparing):
        monkeypatch.setattr(module, "train", lambda request, *a: train(shortened(request), *a))

    def without_a_download(name, protocol, _, *rest):
        return networks.feature_network("inception", "clean", local, *rest)

    monkeypatch.setattr(kind, "feature_network", without_a_download)
    # For time's sake. The report's own tests have its charts and its sweeps.
    monkeypatch.setattr(report, "_charts", lambda *_: noise_images(1)[0])
    monkeypatch.setattr(bench, "SWEEP", ())
    monkeypatch.setattr(bench, "SEEDS", 1)
    monkeypatch.setattr(kind_named("table"), "most_scored", 100)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
@pytest.mark.usefixtures("hasty")
def test_the_examples_run(page, reader, command):
    text, names = page.read_text(encoding="utf-8"), {}
    for run in ("runs/mine", "runs/first", "runs/second"):
        if run in text and f"--out {run}" not in text:
            command("train", "--source", "photos", "--out", run)
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        for arguments in commands(code) if language == "sh" else ():
            status, output = command(*arguments)
            assert status == 0, f"{arguments}\n{output}"


def test_the_configuration_page_has_every_key_with_its_default_and_the_recipes_that_set_it():
    pattern = r"^\| `([\w.]+)` \| `(.*?)` \| ([a-z, ]*?) ?\|"
    rows = re.findall(pattern, text_of("configuration.md"), re.MULTILINE)
    plain, image = flatten(Config().tree()), Space((3, 32, 32), True)
    assert {key: yaml.safe_load(default) for key, default, _ in rows} == plain
    features = {"reshape": {"features": True}}
    for recipe, keys in (("restyle", {}), ("reshape", {}), ("reshape", features), ("table", {})):
        space = Space((16,)) if recipe == "table" else image
        tuned = flatten(resolve({"recipe": recipe} | keys, space, torch.device("cpu")).tree())
        listed = {key for key, _, recipes in rows if recipe in recipes}
        assert {key for key in plain if tuned[key] != plain[key]} <= listed


def test_the_overrides_for_related_methods_are_valid():
    recipes = re.findall(r"\| `([^`|]+=[^`|]+)` \|$", text_of("papers.md"), re.MULTILINE)
    assert len({validate(parse_overrides(recipe.split())) for recipe in recipes}) >= 9


def test_every_public_name_has_a_docstring_of_its_own():
    modules = [*map(import_module, re.findall(r"automodule:: (\S+)", text_of("api.rst")))]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    documented = [x for x in public if inspect.isclass(x) or inspect.isfunction(x)]
    assert len(documented) > 40
    # A dataclass without one is given its signature.
    assert [x for x in documented if not x.__doc__ or x.__doc__.startswith(f"{x.__name__}(")] == []


def test_every_shipped_config_is_listed_and_every_link_leads_somewhere():
    listed, keys = text_of("papers.md"), text_of("configuration.md")
    assert [name for name in shipped("recipes") if f"`{name}`" not in keys] == []
    assert [name for name in shipped("configs") if f"`{name}`" not in listed] == []
    for page in (*PAGES, ROOT / "CHANGELOG.md"):
        for file, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{page.name}: {file}#{anchor}"

"""Evaluation end to end. Networks get seeded weights from local files, so nothing is downloaded."""

import json
import shutil
import zipfile
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from cleanfid import fid
from huggingface_hub import try_to_load_from_cache
from scipy import ndimage
from support import TINY_KEYS, noise_images, save_folder, small_inception, tiny_fit

import asbm
from asbm.api.evaluating import chosen_scoring
from asbm.images import networks, scoring

CPU = torch.device("cpu")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", ["clean", "legacy_pytorch", "legacy_tensorflow"])
def test_fid_of_two_folders_equals_the_distance_of_clean_fids_features(
    tmp_path, weights, small, mode
):
    made = save_folder(tmp_path / "made", noise_images(12, (20, 24), top=150))
    real = save_folder(tmp_path / "real", noise_images(14, (20, 24), seed=1))
    results = asbm.evaluate(outputs=[made], target=real, out=tmp_path, protocol=mode, **small)
    (layers := small_inception()).load_state_dict(torch.load(small["weights"]))

    def network(x):
        if mode == "legacy_tensorflow":
            zoom = [1, 1, x.shape[2] / 299, x.shape[3] / 299]
            shape, x = (len(x), 3, 299, 299), x.float().numpy()
            x = torch.tensor(ndimage.affine_transform(x, zoom, 0, shape, order=1, mode="nearest"))
        return layers(x / 127.5 - 1 if mode == "legacy_pytorch" else (x - 128) / 128)

    a, b = (
        fid.get_folder_features(str(f), network, 0, device=CPU, mode=mode, verbose=False).astype(
            float
        )
        for f in (made, real)
    )
    between = (a - a.mean(0)) @ (b - b.mean(0)).T / np.sqrt(11 * 13)
    spread = a.var(0, ddof=1).sum() + b.var(0, ddof=1).sum() - 2 * np.linalg.norm(between, "nuc")
    assert results.rows[0].metrics["FID"].mean == pytest.approx(
        np.square(a.mean(0) - b.mean(0)).sum() + spread, rel=1e-5
    )


def test_a_report_on_small_grey_images_keeps_names_as_text(tmp_path, weights, command):
    for i, name in enumerate(("trainA", "trainB", "testA", "testB")):
        save_folder(tmp_path / name, noise_images(6, channels=1, seed=i))
    model = tiny_fit(tmp_path, None, out=tmp_path / "<b>x")
    tiny_fit(tmp_path, None, out=tmp_path / "_$a|b$", method="dsbm", nfe=3)
    model.write(tmp_path / "testA", tmp_path / "other")
    status, text = command(
        *(
            "eval",
            tmp_path / "<b>x",
            tmp_path / "_$a|b$",
            "--outputs",
            tmp_path / "other",
            "--out",
            tmp_path,
        ),
        *("--features", "resnet18", "--weights", weights / "resnet18.pt", "--seeds", 1, "--nfe", 2),
        *("--lpips", "alex", "--lpips-weights", weights / "alex.pt"),
    )
    assert status == 0, text
    page, markdown = ((tmp_path / name).read_text() for name in ("report.html", "results.md"))
    assert "&lt;b&gt;x" in page and "<b>" not in page + markdown and "a\\|b" in markdown
    assert (
        'src="data:' in page and "http" not in page.replace("http-equiv", "").partition("base64")[0]
    )
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    forward = {
        row["name"]: row["metrics"]
        for row in rows
        if row["direction"] == "forward" and row["kind"] != "sweep"
    }
    references = ["untranslated input", "colour matching"]  # too few for real against real
    assert list(forward) == ["<b>x", "_$a|b$", "other", *references]
    assert "FID" not in markdown
    for metric in ("Fréchet", "KID", "MSD", "LPIPS"):  # a run, and the folder that it wrote
        assert forward["<b>x"][metric]["mean"] == pytest.approx(
            forward["other"][metric]["mean"], rel=1e-2
        )
    moved = (
        model.translate(tmp_path / "testA")
        - noise_images(6, channels=1, seed=2)[..., 0].astype(float)
    ) / 127.5
    assert forward["other"]["MSD"]["mean"] == pytest.approx(np.square(moved).mean(), rel=1e-4)


def test_reference_features_are_cached_by_content(tmp_path, small, monkeypatch):
    made, real = (
        save_folder(tmp_path / name, noise_images(8, seed=20 + i)) for i, name in enumerate("ab")
    )
    saved, save = [], np.save
    monkeypatch.setattr(scoring.np, "save", lambda *arguments: saved.append(save(*arguments)))

    def score(folder):
        saved.clear()
        return (
            asbm.evaluate(outputs=[made], target=folder, out=tmp_path, **small)
            .rows[0]
            .metrics["FID"]
            .mean
        )

    first = score(real)
    assert score(shutil.copytree(real, tmp_path / "copy")) == first and not saved
    assert score(save_folder(real, noise_images(2, top=9))) != first and saved


def test_absent_weights_name_the_options(tmp_path, folders, monkeypatch, caplog):
    def offline(*arguments):
        assert "Downloading" in caplog.text
        raise OSError("no network")

    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    with pytest.raises(asbm.InputError, match=r"(?s)no network.*--weights FILE.*--features dinov2"):
        asbm.evaluate(outputs=[folders[0]], target=folders[1], out=tmp_path, features="inception")


def test_a_torchscript_file_names_the_weights_that_are_needed(tmp_path, folders):
    with zipfile.ZipFile(file := tmp_path / "inception-2015-12-05.pt", "w") as archive:
        for name in ("version", "data.pkl", "constants.pkl"):
            archive.writestr(f"archive/{name}", "3")
    with pytest.raises(asbm.InputError, match=r"needs the file http.*pt_inception"):
        asbm.evaluate(outputs=[folders[0]], target=folders[1], features="inception", weights=file)


def test_an_old_pickle_is_opened_only_if_it_is_the_known_file(tmp_path, small, monkeypatch):
    state, file = torch.load(small["weights"]), tmp_path / "old.pth"
    torch.save(state, file, _use_new_zipfile_serialization=False)
    torch.save(torch.nn.ReLU(), code := tmp_path / "code.pth", _use_new_zipfile_serialization=False)
    monkeypatch.setattr(networks, "INCEPTION_SHA256", sha256(file.read_bytes()).hexdigest())
    assert (
        networks.feature_network("inception", "clean", file, 8, CPU)
        .embed(torch.ones(1, 3, 8, 8))
        .any()
    )
    with pytest.raises(asbm.InputError, match="needs the file"):
        networks.feature_network("inception", "clean", code, 8, CPU)


def test_lpips_vgg_with_real_weights():
    cached = try_to_load_from_cache("timm/vgg16.tv_in1k", "model.safetensors")
    if not isinstance(cached, str):
        pytest.skip("needs timm/vgg16.tv_in1k in the Hugging Face cache")
    i = torch.arange(3 * 64 * 64).reshape(1, 3, 64, 64)
    distance = networks.perceptual_distance("vgg", Path(cached), CPU)
    with torch.no_grad():
        assert float(distance((0.01 * i).sin(), (0.013 * i).cos())) == pytest.approx(
            0.496919, abs=2e-6
        )


def test_compare_trains_all_four_and_reports_exact_errors(tmp_path, command):
    data = ["data.dataset=gaussian", "data.scale=none", "schedule.rounds=1", "nfe=4"]
    status, text = command(
        "compare",
        "--steps",
        4,
        "--out",
        tmp_path,
        "--limit",
        200,
        "--seeds",
        2,
        "--nfe",
        "",
        *data,
        *TINY_KEYS,
    )
    assert status == 0, text
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert [row["name"] for row in rows[:4]] == ["asbm", "online-asbm", "dsbm", "alpha-dsbm"]
    # Barely trained, ASBM is one projection of the independent coupling.
    error = rows[0]["metrics"]["cross-covariance error"]
    assert error["mean"] == pytest.approx(1 - 0.443787 / 0.618034, abs=0.03) and error["spread"] > 0
    scores = [
        json.loads(line).get("validation")
        for line in (tmp_path / "asbm/metrics.jsonl").read_text().splitlines()
    ]
    best = min((score, step) for step, score in enumerate(scores, 1) if score is not None)
    assert asbm.load(tmp_path / "asbm/best.safetensors").card.steps == best[1]


def test_a_reordered_table_is_not_scored_on_its_training_rows(tmp_path):
    rows = np.random.default_rng(0).normal(size=(300, 2))
    np.save(path := tmp_path / "a.npy", rows)
    tiny_fit(path, path, out=tmp_path / "run")
    np.save(path, rows[::-1])
    with pytest.raises(asbm.InputError, match="changed since training"):
        asbm.evaluate(tmp_path / "run", tmp_path)


def test_training_rows_are_never_called_held_out(tmp_path, caplog):
    a, b = np.random.default_rng(0).normal(size=(2, 900, 2))
    paths = [tmp_path / "a.npy", tmp_path / "b.npy"]
    for path, rows in zip(paths, (a, b), strict=True):
        np.save(path, rows)
    model, quick = tiny_fit(*paths, out=tmp_path / "run"), {"seeds": 1, "nfe": ()}
    own = asbm.evaluate(model, tmp_path, **quick)
    assert own.protocol["held out"].startswith("yes")
    assert "real against real" in [row.name for row in own.rows]
    named = asbm.evaluate(model, tmp_path, source=paths[0], target=b + 1, **quick)
    trained = (np.abs(np.random.default_rng(0).random(900) - 0.525) <= 0.425).sum()
    assert f"trained on {trained} of the 1,800" in named.verdicts[0]
    assert "NOT HELD OUT" in (tmp_path / "report.html").read_text()
    unsaved = asbm.evaluate(tiny_fit(a, b), tmp_path, source=a, target=b, **quick)
    assert unsaved.protocol["held out"].startswith("not checked")


def test_the_default_report_names_a_leaked_test_image_and_needs_no_lpips(tmp_path, small, capsys):
    for i, name in enumerate(("trainA", "trainB", "testA", "testB")):
        save_folder(tmp_path / name, noise_images(5, seed=i))
    shutil.copy(tmp_path / "trainA/001.png", tmp_path / "testA")
    model = tiny_fit(tmp_path, None, out=tmp_path / "run", verbose=False)
    results = asbm.evaluate(model, tmp_path, weights=small["weights"], seeds=1, nfe=())
    assert "trained on 1 of the 10" in results.verdicts[0] and "scoring" in capsys.readouterr().err
    assert "LPIPS" not in results.rows[0].metrics and "spread" in results.rows[0].metrics


def test_the_verdict_comes_first_and_extras_only_if_affordable_or_asked_for(
    tmp_path, caplog, monkeypatch
):
    a, b = np.random.default_rng(0).normal(size=(2, 200, 2))
    model = tiny_fit(a, b + 1)

    def made(**options):
        rows = asbm.evaluate(model, tmp_path, source=a, target=b + 1, **options).rows
        return rows[0].seeds, sorted({row.nfe for row in rows if row.nfe})

    assert made() == (3, [1, 2, 4])
    assert caplog.text.index("forward, by energy distance") < caplog.text.index("## Forward")
    monkeypatch.setattr("asbm.tables.scoring.AFFORDABLE_PAIRS", 1000)
    assert made() == (1, [4]) and "leaves out what --seeds 3 and --nfe" in caplog.text
    assert made(seeds=2, nfe=[3]) == (2, [3, 4])


def test_a_runs_eval_section_chooses_the_reference_and_the_features(tmp_path):
    for i, name in enumerate(("trainA", "trainB", "testA", "testB")):
        save_folder(tmp_path / name, noise_images(7 if "train" in name else 4, seed=i))
    how = {"features": "imagenet-inception", "reference": "train"}
    config = tiny_fit(tmp_path, None, out=tmp_path / "run", eval=how).config
    assert chosen_scoring(config, None, None, None, None).features == "imagenet-inception"
    torch.save(timm.create_model("inception_v3").state_dict(), path := tmp_path / "weights.pt")
    quick = {"seeds": 1, "nfe": (), "weights": path}
    results = asbm.evaluate(tmp_path / "run", tmp_path, features="imagenet-inception", **quick)
    assert {(row.samples, row.reference_samples) for row in results.rows} == {(4, 7)}
    assert results.quality == "Fréchet" and "at 299 px" in results.protocol["features"]


def test_a_large_test_set_is_scored_in_part_unless_for_fid_or_with_a_limit(
    image_model, tmp_path, weights, small, monkeypatch
):
    monkeypatch.setattr(networks, "CPU_GFLOP", 1)
    monkeypatch.setattr(scoring, "FEWEST_SCORED", 5)
    sets = {"source": noise_images(9, seed=2), "target": noise_images(7, seed=3)}
    proxy = {"features": "resnet18", "weights": weights / "resnet18.pt"}
    for options, counts in ((proxy, (5, 5)), (proxy | {"limit": 8}, (8, 7)), (small, (9, 7))):
        row = asbm.evaluate(image_model, tmp_path, **sets, **options).rows[0]
        assert (row.samples, row.reference_samples) == counts

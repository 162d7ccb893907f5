"""Starting or resuming a run, for ``asbm.fit`` and the train command."""

import logging
from pathlib import Path

import torch

from asbm.api.assembly import build_trainer, open_splits, prepare_data, supervised
from asbm.api.latents import encoded_once, with_autoencoder
from asbm.api.own import Inputs, inputs_of, preview
from asbm.api.starting import inherited, inherited_codec
from asbm.data.codec import Codec
from asbm.data.inputs import Data
from asbm.data.kind import Split
from asbm.runs.changes import FREE_KEYS, differences
from asbm.runs.families import NONE, Own
from asbm.runs.folder import RunFolder
from asbm.runs.kinds import kind_named
from asbm.runs.model_file import read_model
from asbm.runs.reading import merge
from asbm.runs.recipes import choose_recipe, recipe_name, refuse_unused_keys, resolve
from asbm.runs.schema import Config, Tree, flatten, validate
from asbm.runs.supervisor import ONLY_THE_START
from asbm.system import processes
from asbm.system.errors import InputError
from asbm.system.hardware import pick_device

log = logging.getLogger("asbm")


def train(
    request: Tree,
    out: Path,
    given: tuple[Data, Data] | None = None,
    monitored: bool = True,
    own: Own = NONE,
) -> None:
    """Start the run that ``request`` describes in ``out``, or resume it."""
    folder, asked = RunFolder(out), validate(request)
    device = pick_device(asked.train.device)
    keys = flatten(request)
    typed = {key: value for key, value in flatten(asked.tree()).items() if key in keys}
    settled = _as_first_resolved(typed, asked, folder.read_checkpoint())
    if settled:
        kept = read_model(folder.model)[1] if folder.model.exists() else inherited_codec(settled)
        config, inputs, lines = plan(settled.tree(), given, own, kept, out, settled=True)
    else:
        request = merge(inherited(asked), request)
        config, inputs, lines = plan(request, given, own, inherited_codec(asked), out, typed)
    header = {
        "config": config.tree(),
        "request": typed,
        "data": inputs.domains.fingerprint,
        "own": own.names,
    }
    with folder.locked(), torch.random.fork_rng([device] if device.type == "cuda" else []):
        checkpoint = folder.read_checkpoint()
        if checkpoint:
            _refuse_changes(checkpoint, header, out)
            if checkpoint["finished"] and folder.model.exists():
                log.info("%s is already finished, and is left as it is.", out)
                return
            log.info("Resuming %s from step %d.", out, checkpoint["position"]["step"])
        log.info("%s", "\n".join(inputs.domains.findings + lines))
        trainer = build_trainer(config, inputs, not checkpoint)
        supervised(trainer, config, inputs, folder, header, monitored).run(checkpoint)
        processes.wait_for_all()
    steps, card = trainer.position.step, read_model(folder.model)[2]
    log.info("Finished %s after %s steps.", folder.model if monitored else "training", f"{steps:,}")
    if card.steps != steps and card.verdict != ONLY_THE_START:
        log.warning(
            "The last weights scored worse than the closed-form start, so the model is that of "
            "step %d, and the verdict is for it. A longer run may do better.",
            card.steps,
        )
    if card.verdict:
        log.info("Verdict: %s", card.verdict)


def plan(
    request: Tree,
    given: tuple[Data, Data] | None = None,
    own: Own = NONE,
    kept: Codec | None = None,
    out: Path | None = None,
    typed: Tree | None = None,
    settled: bool = False,
) -> tuple[Config, Inputs, list[str]]:
    """Read the data, and fill in a request that is not yet ``settled``. The lines say how."""
    asked, lines = validate(request), list[str]()
    device = pick_device(asked.train.device)
    previews = {side: shown for side, x in enumerate(given or ()) if (shown := preview(x))}
    if given and previews:
        if asked.unbalanced or asked.data.labels or asked.data.by:
            raise InputError(
                "by, labels and unbalanced need a whole table, not a Dataset or a function."
            )
        source, target = (
            previews[side].samples if side in previews else given[side] for side in (0, 1)
        )
        given = source, target
    splits = open_splits(asked, given, kept)
    kind = kind_named(splits[0].pool.kind)
    if out:
        _refuse_inside_data(out, splits)
    if not settled:
        request = merge(kind.unscaled if own.codec is not None else {}, request)
        request, lines = choose_recipe(request, kind, splits, own)
        refuse_unused_keys(validate(request), typed or {})
    domains = prepare_data(validate(request), device, splits, kept)
    if asked.data.autoencoder:
        own = with_autoencoder(own, domains.codec.space, asked.train)
    inputs = inputs_of(
        domains, device, own, {side: (x, splits[side]) for side, x in previews.items()}
    )
    if asked.data.autoencoder and not previews:
        inputs = encoded_once(inputs, validate(request).data.flip, device)
    if settled:
        return asked, inputs, lines
    request = merge(request, {} if asked.data.image_size else domains.codec.keys)
    config = resolve(request, inputs.space, device, inputs.domains)
    if config.preset == "auto":
        lines.append(f"Keys that are not set come from recipes/{recipe_name(config)}.yaml.")
    if config.recipe == "restyle" and "epsilon" not in request:
        lines.append(f"Epsilon is {config.epsilon:g}, from the data. At 1 to 10, samples vary.")
    if config.reshape.features and "epsilon" not in request:
        lines.append(f"Epsilon is {config.epsilon:g}, from the data. With more, samples vary more.")
    if config.train.minutes and (limit := config.train.step_limit):
        lines.append(
            f"Training ends by step {limit} (train.step_limit), before the model starts to copy "
            "so small a set."
        )
    return config, inputs, lines


def _refuse_inside_data(out: Path, splits: tuple[Split, Split]) -> None:
    for data in (part for split in splits for part in (split.pool, split.test)):
        if data and data.folder and out.resolve().is_relative_to(data.folder.resolve()):
            raise InputError(
                f"The run folder {out} is inside the data, which its previews would join."
            )


def _as_first_resolved(typed: Tree, asked: Config, checkpoint: Tree | None) -> Config | None:
    """The same request keeps the config that it began with, on any device and in any release."""
    # A run's config.yaml asks for all that it resolved, but lacks the keys of later releases.
    if checkpoint is None or all(differences(checkpoint[k], typed) for k in ("request", "config")):
        return None
    free = {key: value for key, value in flatten(asked.tree()).items() if key in FREE_KEYS}
    kept = {
        key: value for key, value in free.items() if key in typed or key in checkpoint["request"]
    }
    return validate(merge(checkpoint["config"], kept))


def _refuse_changes(checkpoint: Tree, header: Tree, out: Path) -> None:
    changes = differences(validate(checkpoint["config"]).tree(), header["config"])
    if checkpoint["own"] != header["own"]:
        changes.append(f"parts of your own: {checkpoint['own']} -> {header['own']}")
    if not changes and checkpoint["data"] != header["data"]:
        changes = ["the training data has changed"]
    if changes:
        raise InputError(
            "\n  ".join([f"{out} holds a different run:", *changes])
            + "\nRepeat its command to resume it, or choose another --out. "
            + f"To train its model on, give a new --out and start.weights={out}."
        )

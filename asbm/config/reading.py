"""From a YAML file and ``key=value`` overrides to a request: the keys that the user has set."""

from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from asbm.config.schema import Tree
from asbm.core.errors import InputError, listing

MAX_BYTES = 1 << 20
_BUDGETS = {"steps": "minutes", "minutes": "steps"}


class _Loader(yaml.BaseLoader):
    """Leaves values as text for the schema to convert: YAML itself misreads 1e-4, 010 and no."""

    def construct_scalar(self, node: Any) -> Any:
        return (
            None if node.style is None and node.value in ("", "~", "null", "None") else node.value
        )

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:
                raise yaml.MarkedYAMLError(
                    None, None, f"'{key.value}' is set twice", key.start_mark
                )
        return super().construct_mapping(node, deep)


def shipped_configs() -> dict[str, Path]:
    """An installed package holds them, and a checkout has them beside it."""
    package = Path(str(resources.files("asbm")))
    paths = [*package.parent.glob("configs/*.yaml"), *package.glob("configs/*.yaml")]
    return {path.stem: path for path in sorted(paths)}


def read_config(name: str | Path) -> Tree:
    """Read a YAML file, or the shipped config of that name."""
    path = Path(name).expanduser()
    if not path.is_file():
        shipped = shipped_configs()
        if str(name).removesuffix(".yaml") not in shipped:
            raise InputError(f"No config file {path}. Shipped configs: {listing(shipped, 50)}.")
        path = shipped[str(name).removesuffix(".yaml")]
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, too large for a config.")
    tree = _parse(path.read_bytes(), str(path))
    if not isinstance(tree, dict):
        raise InputError(f"{path} is not a config: it should hold lines of 'key: value'.")
    return merge({}, tree)


def parse_overrides(overrides: Iterable[str]) -> Tree:
    tree: Tree = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not key.strip():
            raise InputError(f"'{override}' is not of the form key=value, as in epsilon=10.")
        text = text.strip()
        literal = text[:1] not in "[\"'" and text not in ("null", "None")  # a path may hold ' #'
        tree = merge(tree, {key.strip(): text if literal else _parse(text.encode(), override)})
    return tree


def merge(base: Tree, changes: Tree) -> Tree:
    """``base`` with ``changes`` on top. Keys may be dotted, and a new budget replaces the old."""
    merged = dict(base)
    for key, value in changes.items():
        name, dot, rest = str(key).partition(".")
        value = {rest: value} if dot else value
        if isinstance(value, dict):
            merged[name] = merge(merged[name] if isinstance(merged.get(name), dict) else {}, value)
        else:
            if value is not None and name in _BUDGETS and _BUDGETS[name] not in changes:
                merged.pop(_BUDGETS[name], None)
            merged[name] = value
    return merged


def _parse(data: bytes, origin: str) -> Any:
    try:
        return yaml.load(data, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"Cannot read {origin}: {' '.join(str(error).split())}") from None

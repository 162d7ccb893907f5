"""Saying in plain words whether a translation beats the simple alternatives."""

from asbm.metrics.results import Row

NOTHING, COLOUR_MAP = "doing nothing", "the closed-form colour map"
UNTRANSLATED, COLOUR_MATCHING = "untranslated input", "colour matching"
MEAN_SHIFT, GAUSSIAN_MAP = "mean shift", "Gaussian map"
NAMES = {UNTRANSLATED: NOTHING, COLOUR_MATCHING: COLOUR_MAP, GAUSSIAN_MAP: f"the {GAUSSIAN_MAP}"}
MARGIN, MARGIN_DB = 0.05, 0.4
LITTLE_STRUCTURE = 0.8


def verdict(
    score: float,
    baselines: dict[str, float],
    structure: float | None = None,
    chance: float = 0,
    in_db: bool = False,
) -> str:
    """Scores are distances, so lower is better, unless they are ``in_db``.

    Sampling noise can only add to a distance, so up to ``chance`` of a deficit is excused.
    """
    words = []
    for name, other in baselines.items():
        gain = score - other if in_db else other - score
        close = abs(gain) <= (MARGIN_DB if in_db else max(MARGIN * abs(other), chance * (gain < 0)))
        how = "about the same as" if close else "better than" if gain > 0 else "WORSE than"
        words.append(f"{how} {name} ({_figure(score)} against {_figure(other)})")
    text = ", and ".join(words)
    text = f"{text[:1].upper()}{text[1:]}."
    if structure is not None:
        text += f" Structure kept: {structure:.2f} of 1"
        text += ", so shapes have changed." if structure < LITTLE_STRUCTURE else "."
    return text


def _figure(score: float) -> str:
    return f"{score:,.0f}" if abs(score) >= 100 else f"{score:.3g}"


def verdicts(rows: list[Row], quality: str) -> list[str]:
    """One for each model and each tool's outputs, each way: by PSNR if there is a truth."""
    found = []
    for row in rows:
        metric = "PSNR" if "PSNR" in row.metrics else quality
        baselines = {
            name: other.metrics[metric].mean
            for own, name in NAMES.items()
            for other in rows
            if (other.name, other.kind, other.direction) == (own, "reference", row.direction)
        }
        if row.kind in ("model", "outputs") and baselines:
            kept = row.metrics["structure"].mean if "structure" in row.metrics else None
            text = verdict(row.metrics[metric].mean, baselines, kept, in_db=metric == "PSNR")
            found.append(f"{row.name}, {row.direction}, by {metric}: {text}")
    return found

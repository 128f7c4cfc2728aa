"""A run's plan in a few lines, for the terminal and the report."""

from jaxpc import runtime
from jaxpc.training.dataset import Files
from jaxpc.training.trainer import Trainer


def describe(trainer: Trainer, files: Files, parameters: int) -> dict[str, str]:
    benchmark, recipe = trainer.config.benchmark, trainer.recipe
    train, val = (store.tile_counts.sum(0) for store in trainer.dataset)
    blocks, classes = recipe.blocks, []
    for each, count, weight in zip(benchmark.classes, train, trainer.weights, strict=True):
        codes = "+".join(map(str, each.file_codes))
        written = f" as {each.code}" if each.file_codes != (each.code,) else ""
        use = f"{count / train.sum():.2%}, weight {weight:.1f}" if count else "no training points"
        classes.append(f"{each.name} ({codes}{written}): {use}")
    ignored = "all other codes" if benchmark.ignore_others else " ".join(map(str, benchmark.ignore))
    held_out = (
        f"{len(files.val)} files" if files.val else f"{len(benchmark.holdout)} areas of the training files"
    )
    size = blocks.side(recipe.inputs.grid) * recipe.inputs.grid
    shape = f"{size:g} m squares" if blocks.shape == "square" else f"the nearest within {size / 2:g} m"
    return {
        "labels": benchmark.label_field + (f", leaving out {ignored}" if ignored else ""),
        "classes": "\n".join(classes),
        "features": ", ".join(recipe.inputs.features) or "none but position",
        "grid": f"{recipe.inputs.grid:g} m",
        "training": f"{len(files.train)} files, {train.sum():,} labelled points after thinning",
        "validation": f"{held_out}, {val.sum():,} labelled points",
        "blocks": f"{recipe.batch} a step of {blocks.points:,} points, {shape}",
        "network": f"{recipe.network}, {parameters:,} parameters, on {runtime.describe_devices()}",
    }

"""A run's plan in a few lines, for the terminal and the report."""

from jaxpc import runtime
from jaxpc.training.trainer import Trainer


def describe(trainer: Trainer, parameters: int) -> dict[str, str]:
    benchmark, recipe = trainer.config.benchmark, trainer.recipe
    train, classes = trainer.dataset.class_counts, []
    for each, count, weight in zip(benchmark.classes, train, trainer.weights, strict=True):
        codes = "+".join(map(str, each.file_codes))
        written = f" as {each.code}" if each.file_codes != (each.code,) else ""
        use = f"{count / train.sum():.2%}, weight {weight:.1f}" if count else "no training points"
        classes.append(f"{each.name} ({codes}{written}): {use}")
    ignored = "all other codes" if benchmark.ignore_others else " ".join(map(str, benchmark.ignore))
    return {
        "labels": benchmark.label_field + (f", leaving out {ignored}" if ignored else ""),
        "classes": "\n".join(classes),
        **trainer.dataset.facts(trainer.config),
        "network": f"{recipe.network}, {parameters:,} parameters, on {runtime.describe_devices()}",
    }

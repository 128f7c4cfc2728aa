"""Everything about a trained model except its weights: the JSON half of an export."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jaxpc.config import TILE, Benchmark, Blocks, Config, Inputs, record
from jaxpc.data.features import FeatureRange
from jaxpc.errors import UserError
from jaxpc.formats import FORMAT_VERSION


@record
class ModelCard:
    format_version: int
    network: str
    settings: dict[str, Any]
    benchmark: Benchmark  # the classes and their codes, and the files that `eval` scores by default
    inputs: Inputs
    blocks: Blocks
    feature_ranges: tuple[FeatureRange, ...]
    trained_on: tuple[str, ...]  # fingerprints of the training files
    validated_on: tuple[str, ...]

    @classmethod
    def of(
        cls,
        config: Config,
        ranges: tuple[FeatureRange, ...],
        trained_on: tuple[str, ...],
        validated_on: tuple[str, ...],
    ) -> "ModelCard":
        recipe = config.recipe
        network = recipe.network, recipe.settings
        return cls(
            FORMAT_VERSION,
            *network,
            config.benchmark,
            recipe.inputs,
            recipe.blocks,
            ranges,
            trained_on,
            validated_on,
        )

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.benchmark.classes]

    @property
    def legend(self) -> dict[int, str]:
        return {each.code: each.name for each in self.benchmark.classes}

    def on_grid(self, grid: float) -> "ModelCard":
        """The same model for points thinned on another grid. Blocks and units keep their lengths."""
        if self.benchmark.objects:
            raise UserError("--grid does not go with a classifier, as objects are not thinned")
        inputs, size = self.inputs, self.blocks.side(self.inputs.grid) * self.inputs.grid
        if self.blocks.shape == "square" and size > TILE * grid:
            raise UserError(
                f"--grid {grid:g}: this model's {size:g} m blocks need at least {size / TILE:.3g}"
            )
        return replace(
            self,
            inputs=replace(inputs, grid=grid, unit=inputs.grid / inputs.units_per_step),
            blocks=replace(self.blocks, size=min(size, TILE * grid)),
        )

    def has_seen(self, fingerprints: Sequence[str], held_out: Sequence[bool]) -> str:
        """Whether these files, or their parts that were held out, were trained on: "all", "some" or "none".

        It is "validation" if they only served to choose the checkpoint.
        """
        trained = [
            each in self.trained_on and not part for each, part in zip(fingerprints, held_out, strict=True)
        ]
        if any(trained):
            return "all" if all(trained) else "some"
        return "validation" if set(fingerprints) & {*self.validated_on, *self.trained_on} else "none"

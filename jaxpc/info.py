"""Describe point files, a model or a config."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxpc import cli
from jaxpc.errors import UserError
from jaxpc.formats import MODEL_FILE, RUN_FILE


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.new_parser("info", __doc__)
    parser.add_argument(
        "paths", nargs="*", metavar="FILE_OR_MODEL", help="files, folders, wildcards or one model"
    )
    parser.add_argument("--config", metavar="FILE")
    parser.add_argument("--model", metavar="NAME", help="with --config: another network")
    parser.add_argument("--label-field", metavar="NAME", help="the field whose classes to count")
    cli.add_reading_flags(parser)
    cli.run(parser, _info, argv)


def _info(arguments: argparse.Namespace) -> None:
    if bool(arguments.paths) == bool(arguments.config) or (arguments.model and not arguments.config):
        raise UserError("pass point files, or a model, or --config FILE [--model NAME]")
    if arguments.config:
        facts = _config_facts(arguments.config, arguments.model)
    elif len(arguments.paths) == 1 and any(
        Path(arguments.paths[0], name).exists() for name in (RUN_FILE, MODEL_FILE)
    ):
        facts = _model_facts(Path(arguments.paths[0]))
    else:
        return _files(arguments)
    cli.show(arguments, facts, _text(facts))


def _files(arguments: argparse.Namespace) -> None:
    from jaxpc.data.facts import file_facts
    from jaxpc.data.files import expand

    files, failed = [], {}
    for path in expand(arguments.paths):
        try:
            files.append(file_facts(path, cli.reading_options(arguments), arguments.label_field))
        except (UserError, OSError) as error:
            failed[str(path)] = str(error)
    cli.show(arguments, {"files": files, "failed": failed}, "\n\n".join(map(_text, files)))
    if failed:
        raise UserError("\n  ".join(failed.values()))


def _model_facts(path: Path) -> dict[str, Any]:
    from jaxpc import models
    from jaxpc.checkpoints import read_model

    card, variables = read_model(path)
    return {
        "format_version": card.format_version,
        "network": card.network,
        "parameters": models.parameter_count(variables),
        "benchmark": card.benchmark.name,
        "classes": card.legend,
        **dataclasses.asdict(card.inputs),
        "blocks": dataclasses.asdict(card.blocks),
    }


def _config_facts(name: str, model: str | None) -> dict[str, Any]:
    from jaxpc import models
    from jaxpc.config_files import load_config
    from jaxpc.training.plan import adapt_config
    from jaxpc.training.request import Request

    config = adapt_config(load_config(name), Request(model=model), None)
    network = models.build(config.recipe.network, len(config.benchmark.classes), config.recipe.settings)
    shapes = models.variable_shapes(network, config.recipe.inputs.channels)
    return {
        "network": config.recipe.network,
        "parameters": models.parameter_count(shapes),
        **dataclasses.asdict(config),
    }


def _text(facts: dict[Any, Any]) -> str:
    from jaxpc.console import aligned

    def spell(value: Any) -> str:
        if isinstance(value, dict):
            return _text(value) if value else "none"
        if isinstance(value, list | tuple):
            nested = any(isinstance(each, dict) for each in value)
            return "\n".join(map(row, value)) if nested else " ".join(map(str, value)) or "none"
        return "none" if value is None else f"{value:,}" if type(value) is int else str(value)

    def row(fields: dict[str, Any]) -> str:
        return ", ".join(f"{name} {' '.join(spell(value).split())}" for name, value in fields.items())

    return aligned({str(name).replace("_", " "): spell(value) for name, value in facts.items()})


if __name__ == "__main__":
    main()

"""Train a network on a folder of labelled files, or by a config. The same command again resumes the run."""

import argparse
import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path

from jaxpc import cli
from jaxpc.errors import UserError
from jaxpc.training.request import Request


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.new_parser("train", __doc__)
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="the labelled files (default with a config: data/BENCHMARK)")
    add(
        "--config",
        metavar="FILE",
        help="a Python or JSON config, or a bundled one, such as rico.py or s3dis.py:area_2",
    )
    add("--workdir", type=Path, metavar="RUN", help="the run's folder (default: under runs/)")
    add("--overwrite", action="store_true", help="start again in a folder that holds a run")
    add("--model", metavar="NAME", help="a network of docs/models.md, with its own recipe")
    add("--recipe", metavar="NAME", help="train with this other network's recipe")
    add("--init-from", type=Path, metavar="MODEL", help=f"fine-tune {cli.MODEL_HELP}")
    add("--seed", type=cli.at_least(0), metavar="S")
    add("--set", nargs="+", action="extend", metavar="FIELD=VALUE", help="applied last: recipe.batch=8")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--steps", type=cli.at_least(1), metavar="N", help="fit the whole schedule into N steps")
    add("--minutes", type=cli.at_least(0.01, float), metavar="M", help="or into M minutes (no config: 10)")
    add = parser.add_argument_group("labels and features").add_argument
    add("--label-field", metavar="NAME", help="the field that holds the class")
    add("--classes", metavar="LIST", help="name and merge codes, leaving out the rest: pole=4,wire=7+13")
    add("--ignore", nargs="+", action="extend", type=int, metavar="CODE", help="codes that mean no label")
    add("--background", type=cli.at_least(0), metavar="CODE", help='learn unlabelled points as "other"')
    add("--features", nargs="*", metavar="NAME", help="fields to learn from: rgb, intensity, ... or none")
    add = parser.add_argument_group("this machine (these may change when a run resumes)").add_argument
    add("--workers", type=cli.at_least(0), metavar="N", help="loader processes (default: none on a CPU)")
    add("--store", type=Path, metavar="DIR", help="keep the thinned points here, for other runs to share")
    cli.add_reading_flags(parser)
    cli.add_cluster_flags(parser)
    cli.run(parser, _train, argv)


def _train(arguments: argparse.Namespace) -> None:
    started = time.perf_counter()
    if not arguments.config and not arguments.data:
        raise UserError("pass --data DIR to train on your own files, or --config FILE")
    from jaxpc.training.launch import train

    request = Request(**{field.name: getattr(arguments, field.name) for field in dataclasses.fields(Request)})
    result = train(
        request, arguments.workdir, arguments.overwrite, started, arguments.workers, arguments.store
    )
    cli.show(arguments, result)


if __name__ == "__main__":
    main()

"""Print a table of one of the papers, with our figures beside the published ones.

It trains what is missing, and the same command again resumes. docs/benchmarks.md lists the tables.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from paper_tables.published import TABLES

from jaxpc import cli
from jaxpc.errors import UserError


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.new_parser("reproduce", __doc__)
    parser.prog = "reproduce.py"
    add = parser.add_argument
    add("table", choices=list(TABLES), metavar="TABLE", help=", ".join(TABLES))
    add("--data", type=Path, metavar="DIR", help="the data set, as it came (default: data/BENCHMARK)")
    add("--workdir", type=Path, metavar="DIR", help="for runs and tables (default: under runs/)")
    add(
        "--seeds",
        nargs="+",
        type=cli.at_least(0),
        default=[0],
        metavar="S",
        help="a run for each (default: 0)",
    )
    add("--only", nargs="+", metavar="NAME", help="the rows of these networks, named as for --model")
    add("--six-fold", action="store_true", help="S3DIS: sum the six folds, in place of Area 5")
    add(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="FIELD=VALUE",
        help="for every run, or for one network's as NAME:FIELD=VALUE",
    )
    add(
        "--full-blocks",
        action="store_true",
        help="with a budget on a CPU, keep the recipes' blocks and batches",
    )
    add("--overwrite", action="store_true", help="train the table's runs again from the start")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--steps", type=cli.at_least(1), metavar="N", help="cut each run to N steps")
    add("--minutes", type=cli.at_least(0.01, float), metavar="M", help="or to M minutes")
    cli.run(parser, _reproduce, argv)


def _reproduce(arguments: argparse.Namespace) -> None:
    from paper_tables import plots, render
    from paper_tables.figures import measure
    from paper_tables.runs import Terms, scoped

    from jaxpc.config_files import load_config
    from jaxpc.console import say

    table = TABLES[arguments.table]
    table.require([network for network, _ in map(scoped, arguments.set) if network])
    table = table.only(arguments.only)
    if arguments.six_fold and table.config != "s3dis.py":
        raise UserError("--six-fold goes with the tables on S3DIS")
    budget = f"-{arguments.steps}-steps" if arguments.steps else ""
    budget = f"-{arguments.minutes:g}-minutes" if arguments.minutes else budget
    terms = Terms(
        data=arguments.data or Path("data", load_config(table.config).benchmark.name),
        workdir=arguments.workdir or Path("runs", f"tables{budget}"),
        seeds=tuple(dict.fromkeys(arguments.seeds)),
        **{name: getattr(arguments, name) for name in Terms._fields[3:]},
    )
    measured = measure(table, terms)
    stem = terms.workdir / (arguments.table + "-six-fold" * terms.six_fold)
    text, written = render.write(measured, stem)
    if table.plot:
        written.append(plots.draw(measured, stem.with_suffix(".png")))
    cli.show(arguments, {"rows": render.records(measured), "files": list(map(str, written))}, text)
    say(f"Wrote {', '.join(map(str, written))}")
    if failures := [f"{row.row.name}: {row.failure}" for row in measured.rows if row.failure]:
        raise UserError("\n  ".join(failures))


if __name__ == "__main__":
    main()

"""Time the workloads on lazy-cpu and on whichever peers are installed."""

import argparse
import dataclasses
import json
import sys
import time
from pathlib import Path

from harness import contenders, reporting
from harness.catalogue import MODULES, WORKLOADS
from harness.measuring import SCALE, Row, measure

ROOT = Path(__file__).resolve().parents[1]
MANUAL = ROOT / "doc"
#: The figures of the last full run.
SAVED = ROOT / "build/benchmarks.json"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    modules, peers = ", ".join(MODULES), ",".join(contenders.PEERS)
    parser.add_argument("names", nargs="*", help=f"workloads, or whole modules: {modules}")
    parser.add_argument("--only", default="", help="more such names, with commas between them")
    parser.add_argument("--on", help=f"the contexts and peers to compare with, such as {peers}")
    parser.add_argument("--rounds", type=int, default=4, help="how many turns each one has")
    parser.add_argument("--larger", action="store_true", help=f"also run at scale {SCALE}")
    parser.add_argument(
        "--write",
        nargs="?",
        const=MANUAL,
        type=Path,
        metavar="FOLDER",
        help="write benchmarks.md and its picture. Without a folder, update the manual and README",
    )
    parser.add_argument("--rewrite", action="store_true", help="write the last full run again")
    options = parser.parse_args()
    options.names += filter(None, options.only.split(","))
    if unknown := [each for each in options.names if each not in MODULES | WORKLOADS]:
        parser.error(f"{', '.join(unknown)}: choose among {', '.join(MODULES | WORKLOADS)}")
    if options.write == MANUAL and options.names:
        parser.error("--write needs all the workloads, or else a folder of its own")
    if options.write and not options.write.is_dir():
        parser.error(f"there is no folder {options.write}")
    if options.rewrite and not SAVED.exists():
        parser.error("--rewrite needs an earlier run with --write")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def write_saved() -> None:
    saved = json.loads(SAVED.read_text())
    rows = {name: Row(**row) for name, row in saved.pop("rows").items()}
    reporting.write_page(MANUAL, rows, **saved)
    reporting.write_headline(ROOT / "README.md", rows)


def main() -> int:
    options = parse()
    if options.rewrite:
        write_saved()
        return 0
    groups = (MODULES[x].WORKLOADS if x in MODULES else [x] for x in options.names or MODULES)
    chosen = list(dict.fromkeys(name for group in groups for name in group))
    others = list(filter(contenders.is_installed, contenders.DEFAULT))
    if options.on is not None:
        others = [each for each in options.on.split(",") if each not in ("", contenders.SUBJECT)]

    rows, start = {}, time.perf_counter()
    is_for_manual = options.write == MANUAL
    for name, row in measure(chosen, others, options.rounds, options.larger or is_for_manual):
        rows[name], seconds = row, time.perf_counter() - start
        print(f"{len(rows)} of {len(chosen)} after {seconds:.0f} s: {name}", file=sys.stderr)
    print(reporting.tables(rows, others))
    if is_for_manual:
        figures = {name: dataclasses.asdict(row) for name, row in rows.items()}
        method = {"others": others, "rounds": options.rounds, "where": reporting.machine()}
        SAVED.parent.mkdir(exist_ok=True)
        SAVED.write_text(json.dumps({"rows": figures, **method}, indent=1))
        write_saved()
    elif options.write:
        reporting.write_page(options.write, rows, others, options.rounds, reporting.machine())
    return int(any(row.failed for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())

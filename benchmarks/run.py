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

ROOT = Path(__file__).parents[1]
#: The figures of the last full run.
SAVED = ROOT / "build/benchmarks.json"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"workloads, or of {', '.join(MODULES)}")
    parser.add_argument("--on", help=f"contexts, or of {','.join(contenders.PEERS)}")
    parser.add_argument("--rounds", type=int, default=4, help="how many turns each one has")
    parser.add_argument("--larger", action="store_true", help=f"also run at scale {SCALE}")
    parser.add_argument("--write", action="store_true", help="run all, for the manual and README")
    parser.add_argument("--rewrite", action="store_true", help="write the last full run again")
    options = parser.parse_args()
    if unknown := [each for each in options.only if each not in MODULES | WORKLOADS]:
        parser.error(f"{', '.join(unknown)}: choose among {', '.join(MODULES | WORKLOADS)}")
    if options.write and options.only:
        parser.error("--write needs all the workloads")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def write_saved() -> None:
    saved = json.loads(SAVED.read_text())
    rows = {name: Row(**row) for name, row in saved.pop("rows").items()}
    reporting.write(ROOT, rows, **saved)


def main() -> int:
    options = parse()
    if options.rewrite:
        write_saved()
        return 0
    groups = (MODULES[x].WORKLOADS if x in MODULES else [x] for x in options.only or MODULES)
    chosen = list(dict.fromkeys(name for group in groups for name in group))
    others = list(filter(contenders.is_installed, contenders.DEFAULT))
    if options.on is not None:
        others = [each for each in options.on.split(",") if each not in ("", contenders.SUBJECT)]

    rows, start = {}, time.perf_counter()
    for name, row in measure(chosen, others, options.rounds, options.larger or options.write):
        rows[name], seconds = row, time.perf_counter() - start
        print(f"{len(rows)} of {len(chosen)} after {seconds:.0f} s: {name}", file=sys.stderr)
    print(reporting.tables(rows, others))
    if options.write:
        figures = {name: dataclasses.asdict(row) for name, row in rows.items()}
        method = {"others": others, "rounds": options.rounds, "where": reporting.machine()}
        SAVED.parent.mkdir(exist_ok=True)
        SAVED.write_text(json.dumps({"rows": figures, **method}, indent=1))
        write_saved()
    return int(any(row.failed for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())

"""Prints every ratio: `python -m benchmarks [GROUP]...`. It exits with 1 if a goal is missed."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.processes import SHARED

NEED_REAL_PRICES = ("etf", "auditing", "nulls", "prediction", "power", "grids", "tear_sheets")
GROUPS = (
    *NEED_REAL_PRICES,
    "engines",
    "bootstrap",
    "scale",
    "reading",
    "own_code",
    "reuse",
    "developing",
    "live",
    "sorts",
    "sort_grid",
    "sparse",
    "regressions",
    "crsp",
    "no_signal",
)


def main(groups: list[str]) -> int:
    """Measure the named groups, or all, as rows of a Markdown table."""
    if unknown := set(groups) - set(GROUPS):
        sys.exit(f"No group {', '.join(unknown)}. Choose among {', '.join(GROUPS)}.")
    missed = 0
    print("| Measure | Ours | Reference | Ratio | Goal |\n|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        for group in (group for group in GROUPS if group in groups or not groups):
            if group in NEED_REAL_PRICES and not SHARED.is_dir():
                print(f"Skipped {group}: it needs the real prices in ../shared.", file=sys.stderr)
                continue
            for ratio in import_module(f"benchmarks.{group}").measure(Path(scratch)):
                met = ratio.at_most is None or ratio.value <= ratio.at_most
                goal = "" if ratio.at_most is None else f"{ratio.at_most:.3g}{'' if met else ' (missed)'}"
                ours, reference = (f"{float(f'{side:.3g}'):g} {ratio.unit}" for side in (ratio.ours, ratio.reference))
                print(f"| {ratio.name} | {ours} | {reference} | {ratio.value:.3g} | {goal} |", flush=True)
                missed += not met
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

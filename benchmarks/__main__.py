"""Runs the benchmarks named, or all, and rewrites their tables in docs/reference/performance.md."""

import re
import subprocess
import sys

from .paths import ROOT

PAGE = ROOT / "docs/reference/performance.md"
BENCHMARKS = (
    *("speed", "scaling", "interfaces", "variety", "threads", "products", "series"),
    *("maps", "accuracy", "series_accuracy", "pines", "audit", "embed"),
)


def record_table(name: str, output: str) -> None:
    between = rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(re.sub(between, lambda _: output, page, count=1, flags=re.S), encoding="utf-8")


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"{unknown.pop()} is not one of {', '.join(BENCHMARKS)}")
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"Running {name}", file=sys.stderr)
        command = [sys.executable, "-m", f"{__package__}.{name}"]
        record_table(
            name, subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        )

"""Installs micromamba from conda-forge in the given directory, on a machine without conda."""

import asyncio
import sys
from pathlib import Path

import rattler


async def fetch_micromamba(prefix: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch_micromamba(Path(sys.argv[1])))

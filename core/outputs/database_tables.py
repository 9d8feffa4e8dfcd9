"""Destinations that are tables in a SQLite file."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..feedback import Feedback
from ..vector.feature_table import FeatureTable
from ..vector.table_writer import write_table

# A provider key has at least two characters, unlike a Windows drive.
PROVIDER_PREFIX = re.compile(r"\w{2,}:")
_VALUE = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\S+"""
# The second value is a table's name after its schema's.
_URI_PARAMETER = re.compile(rf"(\w+)\s*=\s*({_VALUE})(?:\.({_VALUE}))?")


@dataclass(frozen=True)
class DatabaseTable:
    """The table `name` of the SQLite file at `database`, which OGR writes."""

    database: str
    name: str

    @classmethod
    def from_ogr_uri(cls, uri: str) -> DatabaseTable:
        """Parse QGIS's ``dbname='a.gpkg' table="b"``. A part that is absent is an empty string."""
        parameters = {
            key: _unquote_value(qualified_value or value)
            for key, value, qualified_value in _URI_PARAMETER.findall(uri)
        }
        database, name = parameters.get("dbname", ""), parameters.get("table", "")
        if not database.lower().endswith(".gpkg"):
            # The name that GDAL's SQLite driver gives the table.
            name = re.sub(rb"[-#']", b"_", name.encode().lower()).decode()
        return cls(database, name)

    def get_layer_source(self) -> str:
        """Return the string by which Processing loads the table."""
        return f"{self.database}|layername={self.name}"

    def write_table(
        self,
        table: FeatureTable,
        staged: Path,
        feedback: Feedback,
        check_canceled: Callable[[], None],
    ) -> None:
        """Write `table` into `staged`, the database's staged copy."""
        write_table(table, staged, feedback, table_name=self.name, check_canceled=check_canceled)


def _unquote_value(text: str) -> str:
    quote = text[0]
    if quote not in "'\"":
        return text
    # Any other backslash is literal, as in a Windows path.
    return re.sub(rf"\\([\\{quote}])", r"\1", text[1:-1])

"""The identity of a file or table that a run reads or writes."""

from __future__ import annotations

from typing import NamedTuple


class Source(NamedTuple):
    """A file, or a table in a database.

    Attributes:
        path: The file, as GDAL or QGIS names it. For a table on a server, the database's name.
        layer: The vector layer's name, if the data source gives it.
        layer_index: The vector layer's index, if the data source gives no name.
        server_provider: The QGIS provider key, for a table on a server.
    """

    path: str
    layer: str = ""
    layer_index: int | None = None
    server_provider: str = ""

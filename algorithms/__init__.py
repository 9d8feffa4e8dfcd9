"""The Processing algorithms, which adapt the declarations in `core.jobs.declarations` to QGIS."""

from ..core.jobs.declarations import list_declarations
from .base import Algorithm
from .installdependencies import InstallDependencies, InstallDependenciesDeclaration


def create_algorithms() -> list[Algorithm]:
    """Return every algorithm but the model workflows."""
    installer = InstallDependencies(InstallDependenciesDeclaration())
    return [*map(Algorithm, list_declarations()), installer]

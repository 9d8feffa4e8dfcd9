import os

from thematica.core.runtime.environment import build_engine_environment

# Before numpy and torch load: their own threads would fight with the engine's and with each other.
os.environ.update(build_engine_environment())

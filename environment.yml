name: thematica
channels:
  - conda-forge
dependencies:
  - python=3.12
  - qgis=3.44
  # QGIS links to OpenBLAS without declaring it, and torch would otherwise bring MKL instead.
  - libblas=*=*openblas
  - numpy
  - scipy
  - matplotlib-base
  - scikit-learn
  - pytorch-cpu
  - numba
  - transformers
  - pytest
  - pytest-xdist
  - hypothesis
  - scikit-image
  - distributed
  - pip
  - hatchling
  - bandit
  - ruff
  - mypy
  - pip:
      - import-linter

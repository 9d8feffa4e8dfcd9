# The oldest Python that the engine supports. conda-forge has no QGIS for it.
name: thematica-python-3.10
channels:
  - conda-forge
dependencies:
  - python=3.10
  - gdal
  - scipy
  - scikit-learn
  - numba
  - pytest
  - hypothesis
  - scikit-image

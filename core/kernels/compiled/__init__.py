"""The numba forms of the kernels. Every module here imports numba; use `select_backend`."""

"""Time series: dated scenes on one grid, their composites, and the filling of their gaps."""

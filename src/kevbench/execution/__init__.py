"""Running a benchmark: the plan, its cells, local workers and Dask."""

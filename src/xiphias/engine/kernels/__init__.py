"""The compiled backend: one Cython source, built once for each instruction set."""

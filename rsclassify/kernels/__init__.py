"""The inner loops' machinery: vectors of pixels, and numba functions that are compiled once and then only loaded."""

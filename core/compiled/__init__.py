"""The loops that Numba compiles. They call nothing compiled outside this folder."""

"""Numba's typing, for kernels under `from numba import cuda`. The rules are those of numba-cuda 0.30.

Numba has no rules of promotion. Each operator and function has a list of signatures, and a call takes the one that its
arguments convert to best. Integers have signatures of 64 bits only, and a literal is an int64 or a float64.

    resolution    the type of a number, and the choice of a signature
    arithmetic    operators
    functions     built-in functions, `math`, NumPy's ufuncs and the intrinsics of `cuda`
    vectors       `cuda.float32x4` and its kin
    contraction   which products Numba's compiler fuses
    dialect       all of these, as the compiler asks for them
"""

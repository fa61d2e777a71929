"""Whole CUDA programs.

The real nvcc builds a program against a stand-in for the CUDA runtime, the *shim*. The program runs as its own process,
and the shim forwards each runtime call to Python, where a function in `api/` answers it on a simulated `Device`.
"""

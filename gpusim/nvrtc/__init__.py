"""Loading a file of CUDA C++ or PTX as a module. Compiling needs NVRTC, but no GPU.

NVRTC compiles only device code, and real `.cu` files are full of host code. So a file goes through these stages:

1. `files`, `tokens`, `preprocessor`: read it, and expand its macros and its own headers.
2. `declarations`, `outline`: split it into declarations, and find those that each kernel needs.
3. `unit`: write those as a translation unit that holds device code alone.
4. `builds`, `compiler`, `errors`: compile that, and report errors on the user's lines.
5. `source_names`, `register_names`: give the PTX's variables their names from the source.
6. `cuda_module`, `arguments`: look kernels up by name, and check the arguments of their launches.
"""

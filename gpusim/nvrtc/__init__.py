"""Files of CUDA C++ or PTX, as modules. Compiling needs NVRTC, but no GPU."""

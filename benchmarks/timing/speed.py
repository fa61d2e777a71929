"""How long a prediction of a 4096³ GEMM takes, beside `python -c "import numpy"`. Making the arrays is not counted."""

import subprocess
import sys
import time
from functools import partial

import numpy as np

import gpusim
import kernels_py
from gpusim.runtime.launch import first_launch

SIZE, REPEATS = 4096, 3
GEMMS = {
    "sgemm_tiled": np.float32,
    "sgemm_hierarchical": np.float32,
    "tile_gemm": np.float16,
    "hopper_gemm": np.float16,
}


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main():
    import_numpy = partial(subprocess.run, [sys.executable, "-c", "import numpy"], check=True)
    unit = min(seconds(import_numpy) for _ in range(REPEATS))
    print(f"import numpy: {unit:.3f} s")
    for name, dtype in GEMMS.items():
        matrix = np.ones((SIZE, SIZE), dtype)
        launch = first_launch(partial(getattr(kernels_py, name), matrix, matrix))
        first, *later = (seconds(partial(gpusim.predict, launch)) for _ in range(REPEATS))
        print(f"{name:20} first {first / unit:4.1f} times, again {min(later) / unit:4.1f} times")


if __name__ == "__main__":
    main()

"""Damaged tensor maps and debug information end in a result, a finding or our own error, never in a crash."""

import random
import re

import numpy as np
import pytest

import gpusim
from gpusim import cuda
from gpusim.diagnostics import InputError
from tests.analysis.test_hopper_mistakes import COPY_THROUGH_MAPS
from tests.views.driving import needs_nvrtc, screen, stepper


def test_a_mutated_tensor_map_is_followed_or_is_a_fault(tmp_path):
    (tmp_path / "k.ptx").write_text(COPY_THROUGH_MAPS, encoding="utf-8")
    kernel, kinds = gpusim.load(tmp_path / "k.ptx")["k"], set()
    for seed in range(100):
        r, arrays = random.Random(seed), (np.ones((16, 64), np.float32), np.zeros((8, 32), np.float32))
        maps = [cuda.tensor_map(array, (8, 32), swizzle=128) for array in arrays]
        words = np.array([np.frombuffer(map.tobytes(), np.uint8) for map in maps])
        for _ in range(r.choice([1, 2, 8])):
            words[r.randrange(2), r.randrange(64)] ^= r.choice([255, 1 << r.randrange(8)])
        source, target = words.view("V128")
        found = gpusim.check(kernel[1, 1].bind(source.reshape(()), cuda.to_device(target), 0, 0))
        kinds.add(found[-1].kind if found else "fine")
    assert {"fine", "bad-copy", "out-of-bounds"} <= kinds


SOURCE = """
struct Pair { int a; float b[2]; };
__device__ __forceinline__ float twice(float v) { float w = 2 * v; return w; }
__device__ __noinline__ int next(Pair& p) { return p.a + 1; }
extern "C" __global__ void k(float* x) {
    __shared__ float tile[2][2];
    Pair p = {3, {1, 2}};
    tile[0][0] = twice(x[0]);
    x[1] = tile[0][0] + next(p);
}"""


@needs_nvrtc
@pytest.mark.slow
def test_mutated_debug_information_changes_no_result_or_is_refused(tmp_path):
    (tmp_path / "k.cu").write_text(SOURCE, encoding="utf-8")
    text = gpusim.load(tmp_path / "k.cu", debug=True)["k"][1, 1].bind(np.ones(2, np.float32)).ptx
    text = re.sub(r'"[^"]*k\.cu"', f'"{tmp_path.as_posix()}/k.cu"', text)  # NVRTC was not told the source's folder.
    some_bytes, references = (list(re.finditer(rf"(?<=\.b{bits} )\d+", text)) for bits in (8, 32))
    r, outcomes = random.Random(0), set()
    for number in (*references, *r.sample(some_bytes, 30)):
        other = int(number[0]) + 2 if number in references else r.choice([0, 255, 2**31, r.randrange(256)])
        (tmp_path / "k.ptx").write_text(f"{text[: number.start()]}{other}{text[number.end() :]}", encoding="utf-8")
        try:
            launch = gpusim.load(tmp_path / "k.ptx")["k"][1, 1].bind(np.ones(2, np.float32))
            app = stepper(launch)
            for key in ("right", "right", "end", "s"):
                screen(app, key)
            assert gpusim.check(launch) or next(iter(launch.run().values()))[1] == 6
            outcomes.add("runs")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"runs", "refused"}

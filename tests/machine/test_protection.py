"""Memory that a kernel must leave as it was."""

import numpy as np
import pytest

import gpusim
from tests.helpers import kinds, ptx_kernel


@pytest.mark.parametrize(("opcode", "expected"), [("ld.u32 %r1, [%rd1]", []), ("st.u32 [%rd1], 1", ["read-only"])])
def test_a_kernels_parameter_can_be_read_through_a_pointer_but_not_written(tmp_path, opcode, expected):
    kernel = ptx_kernel(tmp_path, f"cvta.param.u64 %rd1, out; {opcode};")
    assert kinds(kernel[1, 1].bind(np.zeros(1))) == expected


def test_a_fault_undoes_a_small_store_and_then_a_large_one_over_it(tmp_path):
    body = """mov.u32 %r1, %ctaid.x; mad.wide.u32 %rd1, %r1, 4096, %at;
        st.global.u32 [%out], -1; st.global.u32 [%rd1], -2; trap;"""
    x = np.arange(2**15, dtype=np.int32)
    with pytest.raises(gpusim.KernelError, match="trap"):
        ptx_kernel(tmp_path, body)[16, 1024](x)
    assert np.array_equal(x, np.arange(2**15))

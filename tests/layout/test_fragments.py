"""The fragments of `wgmma`. That they are an H100's is tested with the instruction, against recordings."""

import numpy as np
import pytest

from gpusim.layout.fragments import mma_atoms, wgmma_atom
from gpusim.layout.tuples import LayoutError


@pytest.mark.parametrize(("shape", "inputs"), [("m64n24k16", "f16"), ("m64n8k8", "tf32"), ("m64n256k32", "e4m3")])
def test_each_warp_holds_sixteen_rows_as_for_mma_sync(shape, inputs):
    atom, small = wgmma_atom(shape, inputs), mma_atoms(inputs)[0]
    assert (atom.name, atom.threads, small.threads) == (shape, 128, 32)
    for matrix in "ac":
        assert sorted(atom.elements(matrix).flat) == list(range(np.prod(atom.extents(matrix))))
        column, row = np.divmod(atom.elements(matrix).reshape(4, 32, -1)[..., :4], 64)
        assert (16 * (column - np.arange(4)[:, None, None]) + row == small.elements(matrix)[:, :4]).all()


@pytest.mark.parametrize(("shape", "inputs"), [("m64n12k16", "f16"), ("m64n264k16", "f16"), ("m64n40k32", "s8")])
def test_a_shape_that_does_not_exist_is_refused(shape, inputs):
    with pytest.raises(LayoutError, match="choose m64nNk"):
        wgmma_atom(shape, inputs)

"""Work that must be counted once, or not at all."""

import numpy as np

import gpusim
from tests.helpers import ptx_kernel


def totals(folder, body, before=""):
    return gpusim.profile(ptx_kernel(folder, body, before)[1, 32].bind(np.zeros(32, np.int32))).totals


def test_an_asynchronous_copy_is_one_global_load_and_one_shared_store(tmp_path):
    body = """.shared .b32 tile[32]; mov.u32 %r1, tile; mad.lo.u32 %r1, %t, 4, %r1;
        cp.async.ca.shared.global [%r1], [%at], 4; cp.async.wait_all;"""
    counted = totals(tmp_path, body)
    assert (counted["global_load_requests"], counted["shared_store_requests"], counted["shared_bytes"]) == (1, 1, 128)


def test_passing_a_parameter_is_no_local_traffic(tmp_path):
    function = ".func take(.param .b32 n) { .reg .b32 %n; ld.param.u32 %n, [n]; ret; }"
    body = ".local .b32 own; st.local.u32 [own], %t; { .param .b32 x; st.param.b32 [x], %t; call take, (x); }"
    counted = totals(tmp_path, body, function)
    assert (counted["local_store_requests"], counted["local_load_requests"], counted["local_bytes"]) == (1, 0, 128)

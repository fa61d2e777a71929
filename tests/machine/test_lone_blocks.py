"""Hopper's code for a generic `thread_group` mentions clusters, even when it never uses one."""

import numpy as np

import gpusim

PTX = """.version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 out, .param .u32 sync) DIRECTIVE {
    .reg .b32 %r<3>; .reg .b64 %rd; .reg .pred %p;
    ld.param.u64 %rd, [out];
    ld.param.u32 %r0, [sync];
    setp.eq.u32 %p, %r0, 0;
    @%p bra store;
    barrier.cluster.arrive;
    barrier.cluster.wait;
store:
    mov.b32 %r1, %cluster_ctarank;
    mov.b32 %r2, %cluster_nctarank;
    st.v2.u32 [%rd], {%r1, %r2};
    ret;
}
"""


def launch(folder, sync, directive=""):
    (folder / "k.ptx").write_text(PTX.replace("DIRECTIVE", directive))
    gpusim.load(folder / "k.ptx")["k"][2, 1](out := np.full(2, 9, np.uint32), sync)
    return out.tolist()


def test_each_block_is_a_cluster_of_one(tmp_path):
    assert launch(tmp_path, 0) == [0, 1]


def test_a_lone_block_passes_the_clusters_barrier(tmp_path):
    assert launch(tmp_path, 1) == [0, 1]

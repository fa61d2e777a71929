import numpy as np


def grade(judge):
    for n in (128, 640):
        x = judge.random.randint(1, 10, n).astype(np.int32)
        out = judge.launch("scan", 1, 128, x, np.zeros(n, np.int32), sizes=[n])
        judge.expect("out", out, x.cumsum())
        judge.at_most("global_load_requests", n // 32, "Load each element once.")
        judge.at_most("shared_store_requests", n // 16, "Only the warps' totals need go through shared memory.")

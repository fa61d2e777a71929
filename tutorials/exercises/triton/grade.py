import torch


def grade(judge):
    for k, n in ((75, 48), (256, 64)):
        a, x = judge.normal((k, n)), judge.normal(k)
        y = judge.call_host("gemv", torch.from_numpy(a).cuda(), torch.from_numpy(x).cuda())
        judge.expect("y", y, x @ a, atol=1e-3)
    judge.at_most("global_load_sectors", "global_load_sectors_ideal", "A tile's rows should be neighbours in memory.")
    judge.at_most("global_load_requests", k * n // 32, "Let each program take a tile of many columns.")

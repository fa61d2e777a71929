def grade(judge):
    a = judge.normal((64, 8)) - 1
    out = judge.launch("row_max", 16, 32, a, judge.blank(64))
    judge.expect("out", out, a.max(axis=1))
    judge.at_most("global_load_requests", 16, "Load one value in each lane, and get the others by shuffles.")
    for counter in ("shared_bytes", "global_atomic_requests"):
        judge.at_most(counter, 0, "Shuffles need no memory.")

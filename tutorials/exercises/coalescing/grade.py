def grade(judge):
    for m, k in ((8, 256), (5, 384)):
        a, x = judge.normal((m, k)), judge.normal(k)
        y = judge.launch("gemv", m, 32, a, x, judge.blank(m), sizes=[k])
        judge.expect("y", y, a @ x, atol=1e-3)
        judge.at_most("global_load_sectors", "global_load_sectors_ideal", "Neighbouring lanes should read neighbours.")
        judge.at_most("global_load_requests", 2 * m * k // 128, "Load four floats at a time, from both `a` and `x`.")

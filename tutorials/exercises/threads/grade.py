def grade(judge):
    for n in (256, int(judge.random.randint(897, 1000))):
        x, y = judge.normal(n), judge.normal(n)
        out = judge.launch("double_and_add", (n + 127) // 128, 128, x, y, judge.blank(n), sizes=[n])
        judge.expect("out", out, 2 * x + y, atol=1e-5)
        judge.at_most("global_store_requests", (n + 31) // 32, "Each warp should store once: an element a thread.")

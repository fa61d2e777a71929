def grade(judge):
    a, bias = judge.normal((32, 32)).T, judge.normal(32)
    out = judge.launch("add_bias", 1, 128, a, bias, judge.blank((32, 32)).T)
    judge.expect("out", out, a + bias)
    hint = "Neighbouring threads should go down a column: try `gpusim layout` on their layout."
    judge.at_most("global_load_sectors", "global_load_sectors_ideal", hint)
    judge.at_most("global_store_sectors", "global_store_sectors_ideal", hint)

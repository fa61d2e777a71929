def grade(judge):
    a = judge.normal((64, 96))
    out = judge.launch("transpose", (3, 2), (32, 32), a, judge.blank((96, 64)), sizes=a.shape)
    judge.expect("out", out, a.T)
    for way in ("load", "store"):
        judge.at_most(f"global_{way}_sectors", f"global_{way}_sectors_ideal", "Turn the tile round in shared memory.")
        judge.at_most(f"shared_{way}_bank_conflicts", 0, "A column of the tile should lie in 32 different banks.")

import numpy as np


def grade(judge):
    x = judge.random.randint(0, 1000, judge.random.randint(3000, 4000)).astype(np.int32)
    bins = judge.launch("histogram", 3, 256, x, np.zeros(1000, np.int32), sizes=[len(x)])
    judge.expect("bins", bins, np.bincount(x, minlength=1000))
    x = judge.random.randint(0, 1000, 2**22).astype(np.int32)
    judge.predict("histogram", 528, 256, x, np.zeros(1000, np.int32), sizes=[len(x)])
    judge.at_most("microseconds", 50, "Let each block count by itself first.")

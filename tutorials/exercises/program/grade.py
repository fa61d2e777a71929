import numpy as np


def grade(judge):
    for n in (100, int(judge.random.randint(2100, 3000))):
        factor = int(judge.random.randint(2, 100))
        words = judge.run_program(n, factor).split()
        if len(words) != n or not all(word.removeprefix("-").isdecimal() for word in words):
            judge.fail(f"It should print {n} whole numbers and nothing else, but it starts: {' '.join(words[:12])}")
        judge.expect("printed", np.array(words, np.float64), factor * np.arange(n))
        judge.at_least("global_store_requests", (n + 31) // 32, "Let the kernel do all of the multiplying.")

import numpy as np

WEIGHTS = [[-2, -1, 1], [-3, 1, 3], [-1, 2, 2]]


def grade(judge):
    for rows, columns in ((32, 48), (int(judge.random.randint(17, 32)), int(judge.random.randint(33, 48)))):
        image, grid = judge.normal((rows, columns)), ((columns + 15) // 16, (rows + 15) // 16)
        out = judge.launch("convolve", grid, (16, 16), image, judge.blank(image.shape), sizes=image.shape)
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(image.astype(np.float64), 1), (3, 3))
        judge.expect("out", out, (windows * WEIGHTS).sum(axis=(2, 3)), atol=1e-4)
        most = 4 * (18 * 18 * grid[0] * grid[1] + image.size)
        judge.at_most("global_bytes", most, "Let each block load its 18 x 18 pixels once, into shared memory.")

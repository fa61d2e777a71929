"""Notebooks: `files.py` runs a `.ipynb` file for the command line, and `extension.py` is `%load_ext gpusim`.

Both get `%%cuda` and `!nvcc` from `programs.py`, and `%timeit` from `timeit.py`.
"""

"""Exact GPU arithmetic on NumPy arrays. Pure functions; they expect `np.errstate(all="ignore")` around them."""

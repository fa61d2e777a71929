"""gpusim's course. `gpusim learn` shows and grades it, and `python -m gpusim.tutorials` regenerates its outputs."""

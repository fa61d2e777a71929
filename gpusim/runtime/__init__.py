"""The host's side: the device, kernels and launches. Start at `kernel.py`, which leads to `device.py`."""

"""The name that the pytest plugin had in release 1.0.0, for `-p cuda_backend.pytest_plugin`."""

pytest_plugins = ["pytest_gpusim"]

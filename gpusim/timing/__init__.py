"""From a sample of a launch to its time on a GPU. docs/timing.md describes the model, and how well it does."""

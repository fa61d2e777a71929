"""The simulated GPU.

`grid.py` cuts a launch into batches of blocks. `scheduler.py` picks which lanes of a batch run next, and `batch.py`
executes one instruction for all of them at once. `instructions/` says what each instruction means. Start reading there.
"""

"""Observers: they watch the run that produces the result, and judge, count or record it."""

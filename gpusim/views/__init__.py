"""Pictures and the stepper.

A view is a function that returns lines of Rich `Text`, built from plain strings and never from markup, so users' text
stays text. Styles only add emphasis: every picture can be read without colour.
"""

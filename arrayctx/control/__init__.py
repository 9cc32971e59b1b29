"""Loops, branches and calls of Python, as every context has them.

:mod:`.flow` checks their arguments, and runs them as plain Python. The lazy contexts override that
last step, in ``lazy/control.py``.
"""

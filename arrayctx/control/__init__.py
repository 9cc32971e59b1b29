"""The methods that every context has for loops, branches, host calls and transformations.

:mod:`.methods` and :mod:`.transformations` have the public methods. :mod:`.flow` checks the
arguments of loops and branches, and runs them as plain Python. The lazy contexts override that last
step, in ``lazy/control.py``.
"""

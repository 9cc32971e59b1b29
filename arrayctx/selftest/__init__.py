"""``python -m arrayctx selftest``: checks a context against NumPy, on the user's own device.

``numpy_cases.py`` and ``context_cases.py`` say what is checked, and ``speed.py`` what is timed.
``worker.py`` does both in a process of its own, which ``supervisor.py`` restarts after a crash or a
hang.
"""

"""The targets, each of which builds a graph into an executable for one kind of device.

``base.py`` has the interface. The targets are ``native`` (C), ``opencl``, ``jax``, and
``interpreted.py``, which runs NumPy. The other modules here are shared among them.
"""

"""``arrayctx.jit``: compiles a function that was written against plain NumPy.

A trace runs a copy of the function, which sees a *proxy* in place of everything from outside: its
arguments, globals and closure, and whatever those lead to. The proxy of a NumPy array is a lazy
array, and that of ``np.sin`` calls ``actx.np.sin``.

Each read from outside also adds a line to a *script*, which is a generated Python function. Every
later call runs the script. It checks that the program still fits, fetches the program's inputs,
launches it, and repeats the function's assignments.
"""

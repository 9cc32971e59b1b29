"""``arrayctx.jit``: compiles a function that was written against plain NumPy.

A trace runs a copy of the function, which sees a *proxy* of everything from outside: of its
arguments, globals and closure, and of whatever those lead to. Each read becomes a line of a
*script*, which every later call runs to check that the program still fits and to fetch its inputs.
"""

"""The concrete contexts, which ``registry.py`` makes by name.

Most of these modules import a heavy dependency, so none is imported until its context is wanted.
"""

"""Graph-to-graph passes that make a program faster or ready for a target.

A pass takes a graph and returns one with the same outputs. Most passes are sets of small, named
rewrite rules, which :mod:`.driver` applies. :mod:`.passes` has their order.
"""

from arrayctx.rewrite.driver import RuleSet
from arrayctx.rewrite.passes import Pass

__all__ = ["Pass", "RuleSet"]

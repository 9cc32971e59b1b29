"""Graph in, graph out: small named rules, and the driver that applies them."""

from arrayctx.rewrite.driver import RuleSet
from arrayctx.rewrite.passes import Pass

__all__ = ["Pass", "RuleSet"]

"""Graph in, graph out: small named rules, and the driver that applies them."""

from arrayctx.rewrite.driver import Rule, RuleSet

__all__ = ["Rule", "RuleSet"]

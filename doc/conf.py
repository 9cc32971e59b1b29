"""Sphinx's settings, and a directive that lists the functions of ``actx.np``."""

import inspect

from docutils.nodes import Node
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

import arrayctx

project, release = "arrayctx", arrayctx.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
myst_heading_anchors = 3
autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
maximum_signature_line_length = 100
html_theme = "furo"
html_show_copyright = False


class NamespaceFunctions(SphinxDirective):
    """They get their signatures only when they are bound to a context, unseen by autodoc."""

    def run(self) -> list[Node]:
        xp, lines = arrayctx.NumpyArrayContext().np, []
        for prefix, namespace in [("actx.np", xp), ("actx.np.linalg", xp.linalg)]:
            for name in dir(namespace):
                function = getattr(namespace, name)
                if hasattr(function, "__signature__") and not inspect.isclass(function):
                    about = inspect.cleandoc(function.__doc__ or "").splitlines()
                    lines += [f".. py:function:: {prefix}.{name}{inspect.signature(function)}"]
                    lines += ["   :no-contents-entry:", "", *(f"   {each}" for each in about), ""]
        return self.parse_text_to_nodes("\n".join(lines))


def setup(app: Sphinx) -> None:
    app.add_directive("namespace-functions", NamespaceFunctions)

"""Sphinx's settings, and a directive that lists the functions of ``actx.np``."""

import inspect
import operator

from docutils.nodes import Node
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

import arrayctx

project, release = "arrayctx", arrayctx.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
myst_heading_anchors = 3
autodoc_default_options = {"undoc-members": True, "no-value": True}
autodoc_preserve_defaults = True
autodoc_member_order = "bysource"
autodoc_typehints = "none"
maximum_signature_line_length = 100
html_theme = "furo"
html_show_copyright = False


class NamespaceFunctions(SphinxDirective):
    """They get their signatures only when they are bound to a context, unseen by autodoc."""

    def run(self) -> list[Node]:
        actx, lines = arrayctx.NumpyArrayContext(), []
        for path in ["np", "np.fft", "np.linalg", "random"]:
            prefix, namespace = f"actx.{path}", operator.attrgetter(path)(actx)
            for name in dir(namespace):
                function = getattr(namespace, name)
                if hasattr(function, "__signature__") and not inspect.isclass(function):
                    about = inspect.cleandoc(function.__doc__ or "").splitlines()
                    lines += [f".. py:function:: {prefix}.{name}{inspect.signature(function)}"]
                    lines += ["   :no-contents-entry:", "", *(f"   {each}" for each in about), ""]
        return self.parse_text_to_nodes("\n".join(lines))


def drop_package_docstring(
    app: Sphinx, what: str, name: str, obj: object, options: object, lines: list[str]
) -> None:
    if obj is arrayctx:
        lines.clear()


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", drop_package_docstring)
    app.add_directive("namespace-functions", NamespaceFunctions)

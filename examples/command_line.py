"""The options and the progress bar that all examples share."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

from matplotlib.backend_bases import FigureCanvasBase
from tqdm import tqdm

import arrayctx


def make_parser(
    description: str, picture: str, has_context: bool = True
) -> argparse.ArgumentParser:
    """A parser with ``--output``, whose default is *picture*, and usually with ``--backend``."""
    parser = argparse.ArgumentParser(
        description=description.splitlines()[0],
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    if has_context:
        names = "numpy, opencl, jax, lazy-cpu, lazy-opencl, lazy-jax, ...; None takes the fastest"
        parser.add_argument("--backend", help=names)
    parser.add_argument("--output", type=picture_path, default=picture, help="the picture to write")
    return parser


def picture_path(text: str) -> str:
    """A ``type`` for argparse, so that a bad path does not waste a run."""
    path, formats = Path(text), FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise argparse.ArgumentTypeError("must end in .png, .pdf, .svg or another picture format")
    if not os.access(path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write into the folder {path.parent}")
    return text


def at_least(least: int) -> Callable[[str], int]:
    """A ``type`` for argparse: a whole number of at least *least*."""

    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return count


def duration(text: str) -> float:
    """A ``type`` for argparse: a positive, finite time."""
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("must be positive and finite")
    return float(text)


def make_context(
    parser: argparse.ArgumentParser,
    backend: str | None,
    create: Callable[[str | None], arrayctx.ArrayContext] = arrayctx.create_array_context,
) -> arrayctx.ArrayContext:
    """The context that ``--backend`` names, or a usage error that says why there is none."""
    try:
        return create(backend)
    except (ValueError, arrayctx.BackendUnavailableError) as error:
        parser.error(str(error))


def time_bar(t_end: float, shown: bool) -> tqdm:
    """A progress bar in simulated time."""
    layout = "{percentage:3.0f}%|{bar}| t = {n:.2f} [{elapsed}<{remaining}]"
    return tqdm(total=t_end, bar_format=layout, disable=not shown, mininterval=0.5)

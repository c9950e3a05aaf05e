"""Shows matplotlib's figures as outputs, whichever backend the code has chosen, and saved images.

This does not import matplotlib or Pillow if the code has not.
"""

import functools
import io
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import sbx_chart
import sbx_imports
import sbx_options

PYPLOT = "matplotlib.pyplot"

Display = Callable[[Any], object]


def is_figure(value: object) -> bool:
    module = sys.modules.get("matplotlib.figure")
    return module is not None and issubclass(type(value), module.Figure)


def draw_png(figure: Any) -> bytes:
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()


def close_all() -> None:
    pyplot = sys.modules.get(PYPLOT)
    if not pyplot:
        return
    if pyplot.get_fignums():
        pyplot.close("all")
    # While IPython's flag on this function is set, %run draws, and so makes an empty figure.
    pyplot.draw_if_interactive.called = False


def show_open_figures(display: Display) -> None:
    """Displays pyplot's open figures, and closes them."""
    pyplot = sys.modules.get(PYPLOT)
    if not pyplot or not pyplot.get_fignums():
        return
    try:
        for number in pyplot.get_fignums():
            display(pyplot.figure(number))
    finally:
        pyplot.close("all")


def _redirect_show(pyplot: Any, display: Display) -> None:
    """Code often chooses the backend Agg, whose show() does nothing, so that plots would merge."""
    show_in_backend = pyplot.show

    @functools.wraps(show_in_backend)
    def show(*arguments: Any, **options: Any) -> None:
        if "inline" in pyplot.get_backend():
            show_in_backend(*arguments, **options)
        else:
            show_open_figures(display)

    pyplot.show = show
    # Figure.show() warns that there is no display, but the figure is shown when the call ends.
    warnings.filterwarnings("ignore", message=".*(non-GUI backend|is non-interactive).*")


def watch_for_pyplot(display: Display, on_import: Callable[[], None] = lambda: None) -> None:
    def adapt(pyplot: Any) -> None:
        _redirect_show(pyplot, display)
        sbx_chart.mark_box_plots()
        on_import()

    sbx_imports.after_import(PYPLOT, adapt)


def watch_for_saved_images(display: Display) -> None:
    """matplotlib's savefig() ends in Pillow too, for the formats that have pixels."""

    def adapt(module: Any) -> None:
        save = module.Image.save

        @functools.wraps(save)
        def save_and_show(image: Any, fp: Any, *arguments: Any, **options: Any) -> None:
            save(image, fp, *arguments, **options)
            # To display an image, Pillow saves it too, but never under a name.
            if sbx_options.current.show_saved_images and isinstance(fp, (str, os.PathLike)):
                display(image)

        module.Image.save = save_and_show

    sbx_imports.after_import("PIL.Image", adapt)

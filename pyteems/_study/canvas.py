"""A figure's size, fonts, legend and caption, and how it is saved."""

import io
import os
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from pyteems._errors import InputError
from pyteems._study.figure_options import FigureOptions

_ONE_COLUMN_INCHES, _TWO_COLUMNS_INCHES = 3.33, 7.0
_CAPTION_CHARACTERS_AN_INCH = 18.5
_LEGEND_CHARACTERS_AN_INCH = 14.5
_CAPTION_LINE_INCHES = 0.135

_TRUETYPE: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42}  # Publishers refuse Type 3.
_PLAIN_TEXT: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False}
_DEFAULT_STYLE: dict[Any, Any] = {
    **_PLAIN_TEXT,
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "figure.titlesize": 9,
    "grid.color": "0.9",
    "grid.linewidth": 0.6,
    "hatch.linewidth": 0.5,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "svg.hashsalt": "teems",
}
_PAPER_STYLE: dict[Any, Any] = {
    **_DEFAULT_STYLE,
    **dict.fromkeys(("font.size", "axes.titlesize", "figure.titlesize"), 8),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), 7),
    "axes.linewidth": 0.6,
    "axes.titlepad": 3,
    "legend.borderpad": 0.2,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.5,
    "savefig.dpi": 300,
}
# Without a date, redrawing the same results gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


@contextmanager
def figure_style(options: FigureOptions) -> Iterator[None]:
    """Independent of the user's matplotlibrc, unless the axes are the user's own."""
    with mpl.rc_context(_PLAIN_TEXT if options.axes else _settings(options.for_paper)):
        yield


def _settings(for_paper: bool) -> dict[Any, Any]:
    defaults = {name: value for name, value in mpl.rcParamsDefault.items() if name != "backend"}
    return {**defaults, **(_PAPER_STYLE if for_paper else _DEFAULT_STYLE)}


def _save_with(settings: dict[Any, Any], figure: Figure, file: Any, **options: Any) -> None:
    # PdfPages embeds its fonts when it is closed, of the type that is set at that time.
    fonts = {name: mpl.rcParams[name] for name in _TRUETYPE}
    with mpl.rc_context({**settings, **(fonts if isinstance(file, PdfPages) else _TRUETYPE)}):
        Figure.savefig(figure, file, **options)


class ResultFigure(Figure):
    """Keeps its style when it is saved, and shows in Jupyter whether or not pyplot is in use."""

    caption = ""
    for_paper = False

    def savefig(self, fname: Any, **options: Any) -> None:
        _save_with(_settings(self.for_paper), self, fname, **options)
        if self.for_paper and isinstance(fname, str | os.PathLike):
            caption_file(Path(fname)).write_text(f"{self.caption}\n", encoding="utf-8")

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=160 if self.for_paper else 120)
        return image.getvalue()


def caption_file(picture: Path) -> Path:
    return picture.with_suffix(".caption.txt")


def save(figure: Figure, stem: Path, formats: Sequence[str], for_paper: bool) -> list[Path]:
    paths = [stem.with_name(f"{stem.name}.{suffix}") for suffix in formats]
    for path, suffix in zip(paths, formats, strict=True):
        figure.savefig(path, dpi=300 if for_paper else 200, metadata=_METADATA.get(suffix))
    return [*paths, caption_file(paths[0])] if for_paper else paths


class Canvas:
    """Panels in a new figure, one above another in a single column, or else the user's axes."""

    def __init__(self, options: FigureOptions, panels: int, inches: float | None = None) -> None:
        self._options = options
        self.stacked = options.one_column and not options.axes
        if options.axes:
            if not all(isinstance(each, Axes) for each in options.axes):
                raise InputError("ax must be matplotlib's Axes, or a list of them")
            if len(options.axes) != panels:
                raise InputError(
                    f"this figure has {panels} panels and ax has {len(options.axes)}; give one "
                    'for each, or choose a channel, as in where={"channel": "id"}'
                )
            self.panels: list[Axes] = list(options.axes)
            return
        if self.stacked:
            size, grid = (_ONE_COLUMN_INCHES, inches or 0.55 + 1.35 * panels), (panels, 1)
        else:
            usual_inches = 2.1 if options.for_paper else 2.9
            size, grid = (_TWO_COLUMNS_INCHES, inches or usual_inches), (1, panels)
        self._figure = ResultFigure(figsize=size, layout="constrained")
        self._figure.for_paper = options.for_paper
        self.panels = list(
            self._figure.subplots(*grid, sharex=True, sharey=True, squeeze=False).flat
        )

    def finish(self, entries: Sequence[tuple[Any, str]], caption: str) -> Figure:
        """Makes room below the panels for the legend and, unless it is for a paper, the caption."""
        if self._options.axes:
            return self._finish_on_users_axes(entries, caption)
        figure = self._figure
        figure.caption = caption
        width, plot_inches = figure.get_size_inches()
        lines = textwrap.wrap(
            "" if figure.for_paper else caption,
            int(width * _CAPTION_CHARACTERS_AN_INCH),
            break_on_hyphens=False,
        )
        below = _CAPTION_LINE_INCHES * len(lines) + (0.15 if lines else 0)
        legend = self._widest_legend(entries) if entries else None
        if legend:
            below += legend.get_window_extent().height / figure.dpi + 0.02
        height = plot_inches + below
        figure.set_size_inches(width, height)
        figure.set_layout_engine("constrained", rect=(0, below / height, 1, plot_inches / height))
        if legend:
            legend.set_bbox_to_anchor((0.5, below / height))
        if lines:
            figure.text(
                0.012, 0.06 / height, "\n".join(lines), size=7, va="bottom", linespacing=1.35
            )
        if self._options.title:
            figure.suptitle(textwrap.fill(self._options.title, int(width * 13)))
        return figure

    def _widest_legend(self, entries: Sequence[tuple[Any, str]]) -> Legend:
        figure = self._figure
        FigureCanvasAgg(figure)  # To measure text.
        characters = int(figure.get_figwidth() * _LEGEND_CHARACTERS_AN_INCH)
        labels = [textwrap.fill(label, characters) for _, label in entries]
        for columns in range(min(len(entries), 8), 0, -1):
            legend = figure.legend(
                [handle for handle, _ in entries],
                labels,
                loc="upper center",
                ncols=columns,
                borderaxespad=0,
                columnspacing=1.2,
                handlelength=2.2,
                handletextpad=0.5,
            )
            if columns == 1 or legend.get_window_extent().width < 0.98 * figure.bbox.width:
                break
            legend.remove()
        return legend

    def _finish_on_users_axes(self, entries: Sequence[tuple[Any, str]], caption: str) -> Figure:
        first = self.panels[0]
        if entries:
            first.legend(*zip(*entries, strict=True))
        if self._options.title:
            first.set_title(self._options.title)
        figure: Any = first.figure.figure  # The whole one, also from a subfigure.
        figure.caption = f"{getattr(figure, 'caption', '')}\n{caption}".lstrip()
        if type(figure).savefig is Figure.savefig:
            figure.savefig = partial(_save_users_figure, figure)
        return figure  # type: ignore[no-any-return]


def _save_users_figure(figure: Figure, fname: Any, **options: Any) -> None:
    _save_with({}, figure, fname, **options)

"""Saves the plots that the docs show."""

from pathlib import Path

from matplotlib.figure import Figure

FIGURES = Path(__file__).parents[1] / "docs/figures"


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=80, pil_kwargs={"optimize": True})
    print(f"The plot is in {path}.")

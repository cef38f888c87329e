"""report.html, and a file for each of its plots."""

import base64
import functools
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from gxjax.options.declaration import flag
from gxjax.report import wording
from gxjax.report.figures import picture
from gxjax.report.page import NothingToPlot, Page, page_of
from gxjax.report.references import cited_in
from gxjax.report.tables import excerpt, flags
from gxjax.results.folder import REPORT
from gxjax.results.result import Result

_MEDIA = {"svg": "image/svg+xml", "png": "image/png"}
_PIXELS_PER_INCH, _WIDEST_HALF = 108, 6  # wider axes than so many inches span the page
_ASSETS = resources.files("gxjax.report") / "assets"


@dataclass
class Report:
    """Its files by name, and a sentence for each plot that failed."""

    files: dict[str, bytes] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)


def report_of(result: Result, kind: str) -> Report:
    page, report, figures, undrawn = page_of(result), Report(), [], []
    for plot in page.plots:
        try:
            content, width = picture(plot, result, kind)
        except NothingToPlot as reason:
            undrawn.append((plot.title, str(reason)))
        except Exception as error:  # the other plots and the page are still worth having
            report.failures.append(f"The plot {plot.name!r} failed: {error!r}.")
            undrawn.append((plot.title, report.failures[-1]))
        else:
            report.files[name := f"{plot.name}.{kind}"] = content
            wide, pixels = plot.size[0] > _WIDEST_HALF, round(width * _PIXELS_PER_INCH)
            address = _address(content, kind)
            figures.append(
                vars(plot) | {"file": name, "src": address, "width": pixels, "wide": wide}
            )
    html = _rendered("report.html", figures=figures, undrawn=undrawn, **_contents(result, page))
    report.files = {REPORT: html} | report.files
    return report


def overview(folder: Path, entries: Iterable[tuple[Result, Mapping[str, float]]]) -> bytes:
    """The demo's page: each result's finding, its saved main plot and its scores."""
    cards = []
    for result, scores in entries:
        page = page_of(result)
        files = [folder / result.command / f"{plot.name}.svg" for plot in page.plots[:1]]
        main = next((_address(file.read_bytes(), "svg") for file in files if file.exists()), "")
        about = {"command": result.command, "finding": result.findings[0]}
        cards.append(about | {"scores": scores, "page": page, "src": main})
    return _rendered("demo.html", cards=cards)


def _contents(result: Result, page: Page) -> dict[str, Any]:
    main = next(iter(result.tables), None)
    shown = {name: result.tables[name] for name in page.tables if name in result.tables}
    first, last = wording.input_sentences(result), wording.software_sentence(result)
    return {
        "result": result,
        "page": page,
        "findings": list(result.findings),
        "notes": result.notes,
        "flags": [row for name, table in shown.items() for row in flags(name, table, page)],
        "tables": [excerpt(name, table, page, main=name == main) for name, table in shown.items()],
        "methods": wording.paragraph(first, page.methods, last),
        "references": sorted(cited_in(page.methods)),
        "record": _record(result.run),
    }


def _record(run: dict[str, Any]) -> list[tuple[str, Any]]:
    """Pages get passed around, so files go by their names, without their folders."""
    inputs, lines = run.get("inputs", {}), [(k, run[k]) for k in ("started", "device") if k in run]
    for role, file in inputs.items():
        lines.append((role, f"{Path(file['path'] or 'in memory').name}, SHA-256 {file['sha256']}"))
    for name, value in run.get("options", {}).items():
        unset = value is None or value is False or value == []
        if not (unset or name in (*inputs, "out", "coordinator")):
            lines.append((flag(name), ", ".join(map(str, value)) if type(value) is list else value))
    return lines


def _address(content: bytes, kind: str) -> str:
    """As an image, an SVG can run no script and style nothing else."""
    return f"data:{_MEDIA[kind]};base64,{base64.b64encode(content).decode()}"


def _rendered(template: str, **values: Any) -> bytes:
    # A file name that is not valid Unicode is shown with escapes.
    return _templates().get_template(template).render(values).encode(errors="backslashreplace")


@functools.cache
def _templates() -> jinja2.Environment:
    """The page's security policy admits its own style and script, by their digests."""
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters["thousands"] = "{:,}".format
    for name, text in {"style": _asset("report.css"), "script": _asset("tables.js")}.items():
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        templates.globals[name] = {"text": text, "digest": digest}
    return templates


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text("utf-8")

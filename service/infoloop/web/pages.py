"""The HTML documents: the dashboard's shell, the login form, and a report that carries its own data, code and style."""

import base64
import hashlib
import json
import posixpath
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

STATIC = Path(__file__).parent / "static"

# Trusted Types make the browser refuse any attempt to turn a string into markup.
_STRICT = "default-src 'none'; img-src data:; base-uri 'none'; require-trusted-types-for 'script'"
DASHBOARD_POLICY = (
    f"{_STRICT}; script-src 'self'; style-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'"
)

_STYLES = ("vendor/uplot/uPlot.min.css", "style.css", "figures.css")
_IMPORT = re.compile(r'(?<= from ")\.[^"]+\.js(?=";$)', re.MULTILINE)
_templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)


def dashboard(role: str, guarded: bool) -> str:
    """The shell of every page, for a caller with this role, on a server that does or does not ask for a token."""
    return _templates.get_template("dashboard.html").render(
        role=role, guarded=guarded, styles=(*_STYLES, "controls.css")
    )


def login(refused: bool = False) -> str:
    """The form that asks for a token. It carries its style, since nothing else is served before a login."""
    style = "\n".join(map(_read, ("style.css", "controls.css")))
    policy = f"{_STRICT}; form-action 'self'; style-src {_hash(style)}"
    return _templates.get_template("login.html").render(refused=refused, style=style, policy=policy)


def report(subject: Literal["session", "job"], view: bytes) -> bytes:
    """One file that draws `view`, the JSON of a session's or a job's view, and can reach no server."""
    imports = json.dumps({"imports": _modules("report.js", {})})
    style = "\n".join(map(_read, _STYLES))
    page = _templates.get_template("report.html").render(
        subject=subject,
        view=view.replace(b"<", rb"\u003c").decode(),
        imports=imports,
        style=style,
        entry=_data_url('import "report.js";'),
        policy=f"{_STRICT}; form-action 'none'; script-src data: {_hash(imports)}; style-src {_hash(style)}",
        licence=_read("vendor/uplot/LICENSE"),
        version=version("infoloop"),
        written=datetime.now(UTC),
    )
    return page.encode()


def _modules(name: str, found: dict[str, str]) -> dict[str, str]:
    """An import map of a module and all that it imports. A data URL has no folder, so each goes by its full name."""

    def include(relative: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), relative[0]))
        _modules(target, found)
        return target

    if name not in found:
        found[name] = _data_url(_IMPORT.sub(include, _read(name)))
    return found


def _read(name: str) -> str:
    return (STATIC / name).read_text("utf-8")


def _data_url(script: str) -> str:
    return f"data:text/javascript;base64,{base64.b64encode(script.encode()).decode()}"


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

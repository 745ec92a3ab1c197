"""Rendering a template that extends `base.html`.

The base has the blocks `title`, `subtitle`, `body`, `style` and `footer`. `tables.js` says how to
mark up a table that sorts and filters, and `page.css` has the classes.
"""

import base64
import functools
import hashlib
from datetime import UTC, datetime

from jinja2 import ChoiceLoader, Environment, PackageLoader, PrefixLoader, StrictUndefined

from kubectl_vpa.output import terminal
from vpa import __version__


def render(packages: str | tuple[str, ...], template: str, /, **values: object) -> str:
    """Fill in a file from a package's `templates` folder. Every value is escaped.

    The first package that has a file counts. One of this package's is also `output/NAME`, so that
    the file which takes its place can include it.
    """
    names = (packages,) if isinstance(packages, str) else packages
    return _environment(names).get_template(template).render(values)


@functools.cache
def _environment(packages: tuple[str, ...]) -> Environment:
    own = PackageLoader("kubectl_vpa.output")
    environment = Environment(
        loader=ChoiceLoader([*map(PackageLoader, packages), own, PrefixLoader({"output": own})]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["digest"] = _digest
    environment.globals |= {"version": __version__, "amount": terminal.amount, "moment": moment}
    return environment


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}"


def _digest(script: str) -> str:
    """How a Content-Security-Policy names the one script that may run."""
    return f"sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}"

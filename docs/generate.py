"""Writes docs/configuration.md's tables from the flags and settings themselves."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from admission.flags import Flags as WebhookFlags
from recommender.flags import Flags as RecommenderFlags
from updater.flags import Flags as UpdaterFlags
from vpa.model.settings import Settings
from vpa.runtime.flags import Flag, flags_of

PAGE = Path(__file__).with_name("configuration.md")
_MARK = "<!-- All below is written by docs/generate.py. -->\n"
_PROGRAMS = {"Recommender": RecommenderFlags, "Updater": UpdaterFlags, "Webhook": WebhookFlags}


def _table(first: str, rows: Iterable[tuple[str, str, str]]) -> str:
    lines = [f"| {first} | Default | Meaning |", "|---|---|---|"]
    for name, default, meaning in rows:
        shown = f"`{default}`" if default else ""
        lines.append(f"| `{name}` | {shown} | {meaning.replace('|', '&#124;')} |")
    return "\n".join(lines) + "\n"


def _flags(flags: list[Flag]) -> str:
    rows = ((f"--{f.name}", f.default, f.description) for f in flags if not f.no_effect)
    idle = ", ".join(f"`--{f.name}`" for f in flags if f.no_effect)
    note = f"\nAccepted with no effect, for the reason that `--help` gives: {idle}.\n"
    return _table("Flag", rows) + (note if idle else "")


def _settings() -> str:
    def text(default: object) -> str:
        return "" if default is None else str(default).lower()

    fields = Settings.model_fields.values()
    return _table("Setting", ((str(f.alias), text(f.default), f.description or "") for f in fields))


def rendered() -> str:
    own = {program: flags_of(kind) for program, kind in _PROGRAMS.items()}
    # Each flag is listed once, under all the programs that have it alike.
    by_programs: defaultdict[tuple[str, ...], list[Flag]] = defaultdict(list)
    for flag in chain.from_iterable(own.values()):
        listed = by_programs[tuple(program for program in own if flag in own[program])]
        if flag not in listed:
            listed.append(flag)
    sections = {"Settings": _settings()}
    for programs in sorted(by_programs, key=len, reverse=True):
        *others, last = programs
        names = f"{', '.join(others)} and {last}" if others else last
        sections[f"{names.capitalize()} flags"] = _flags(by_programs[programs])
    head = PAGE.read_text().partition(_MARK)[0]
    return head + _MARK + "".join(f"\n## {title}\n\n{body}" for title, body in sections.items())


if __name__ == "__main__":
    PAGE.write_text(rendered())

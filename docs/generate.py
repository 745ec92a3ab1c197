"""Writes docs/configuration.md's tables from the flags and settings themselves."""

from collections.abc import Iterable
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


def _flags(flags: Iterable[Flag]) -> str:
    ordered = sorted(flags, key=lambda each: bool(each.no_effect))
    return _table("Flag", ((f"--{f.name}", f.default, f.description) for f in ordered))


def _settings() -> str:
    def text(default: object) -> str:
        return "" if default is None else str(default).lower()

    fields = Settings.model_fields.values()
    return _table("Setting", ((str(f.alias), text(f.default), f.description or "") for f in fields))


def rendered() -> str:
    own = {program: flags_of(kind) for program, kind in _PROGRAMS.items()}
    common = [each for each in own["Webhook"] if all(each in flags for flags in own.values())]
    sections = {"Settings": _settings(), "Flags of all three programs": _flags(common)}
    for program, flags in own.items():
        sections[f"{program} flags"] = _flags(each for each in flags if each not in common)
    head = PAGE.read_text().partition(_MARK)[0]
    return head + _MARK + "".join(f"\n## {title}\n\n{body}" for title, body in sections.items())


if __name__ == "__main__":
    PAGE.write_text(rendered())

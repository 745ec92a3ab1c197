"""Structured logs: a fixed message with fields, written as text or JSON."""

import json
import logging
import re

from msgspec import Struct

from vpa.model.times import format_instant

_BARE_WORD = re.compile(r"[\w./:@+-]+")


class Logger:
    def __init__(self, name: str) -> None:
        self._logger = logging.getLogger(f"snug.{name}")

    def debug(self, message: str, /, **fields: object) -> None:
        self._logger.debug(message, extra={"fields": fields})

    def info(self, message: str, /, **fields: object) -> None:
        self._logger.info(message, extra={"fields": fields})

    def warning(self, message: str, /, **fields: object) -> None:
        self._logger.warning(message, extra={"fields": fields})

    def error(self, message: str, /, **fields: object) -> None:
        self._logger.error(message, extra={"fields": fields})

    def fatal(self, message: str, /, **fields: object) -> None:
        self._logger.critical(message, extra={"fields": fields})

    def exception(self, message: str, /, **fields: object) -> None:
        self._logger.exception(message, extra={"fields": fields})

    def containing(self, message: str, /, **fields: object) -> "_Containing":
        """Log an unforeseen error and go on, so that one bad object never ends a pass."""
        return _Containing(self, message, fields)


class _Containing(Struct):
    """A class, because a generator would cost each review and each watch event far more."""

    log: Logger
    message: str
    fields: dict[str, object]

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not isinstance(error, Exception):
            return False
        self.log.exception(self.message, **self.fields)
        return True


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time, message = format_instant(record.created), record.getMessage()
        fields: dict[str, object] = dict(getattr(record, "fields", {}))
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            head = {"time": time, "level": record.levelname.lower(), "message": message}
            own = {f"{name}_" if name in head else name: value for name, value in fields.items()}
            return json.dumps(head | own | ({"trace": trace} if trace else {}), default=str)
        pairs = "".join(f" {name}={_quoted(str(value))}" for name, value in fields.items())
        return f"{time} {record.levelname} {message}{pairs}\n{trace}".rstrip("\n")


def _quoted(text: str) -> str:
    # Quoting keeps text from the cluster on its own line and in its own field.
    return text if _BARE_WORD.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def configure_logs(*, level: int, as_json: bool, file: str = "") -> None:
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    if file:
        handlers.append(logging.FileHandler(file))
    for handler in handlers:
        handler.setFormatter(_Formatter(as_json=as_json))
    # Libraries stay at warnings whatever the verbosity: their debug lines hold URLs and headers.
    logging.basicConfig(level=max(level, logging.WARNING), handlers=handlers, force=True)
    logging.getLogger("snug").setLevel(level)

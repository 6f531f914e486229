"""What the library says of itself, and its log."""

from typing import Literal

from gradwire import _native
from gradwire._arguments import Choices, Setting, spelled

_LEVELS = Choices("log level", "off", "error", "warn", "info", "debug", first=-1)


def names(kind: Literal["drivers", "codecs", "graphs", "settings", "counters"]) -> list[str]:
    """The spellings that the library knows. The counters are those kept for each peer."""
    return _native.names()[kind]


def setting(name: str, /, **settings: Setting) -> tuple[str, str]:
    """The value that `open(**settings)` would use for a setting, and where it comes from."""
    (full_name,) = spelled({name: ""})
    return _native.setting(spelled(settings), full_name)


def set_log_level(level: Literal["off", "error", "warn", "info", "debug"]) -> None:
    """Log up to this level to standard error, whatever GW_LOG says."""
    _native.set_log_level(_LEVELS[level])

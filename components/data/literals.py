"""Lists and mappings that a program saved in a cell as text."""

import ast
import json
import re
import warnings
from typing import Any

_START = re.compile(r"""\s*(?:[\[{]|\(['"]|array\()""")
# A quote that is never closed takes the rest, so that no text is scanned twice.
_STRING = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?"""
# NumPy writes `[array(['a', 'b'], dtype=object) array([np.float64(1.5)])]`.
_TYPE_NAMES = re.compile(
    rf"({_STRING})|\b(?:array|list|np\.\w+)(?=\()|,\s*+dtype=(?:{_STRING}|\w+)", re.DOTALL
)
_TOKEN = re.compile(rf"""{_STRING}|[^\s'"\[\](){{}},:]+|\S""", re.DOTALL)


def literal(value: Any) -> Any:
    """A list or mapping that JSON, Python, pandas or NumPy wrote; else the value itself."""
    if not (isinstance(value, str) and _START.match(value)):
        return value
    for parse in (json.loads, _python):
        try:
            parsed = parse(value.strip())
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
        if isinstance(parsed, list | tuple | dict):
            return list(parsed) if isinstance(parsed, tuple) else parsed
    return value


def _python(text: str) -> Any:
    """Puts back the commas that NumPy leaves out, without which Python joins adjacent strings."""
    source: list[str] = []
    for token in _TOKEN.findall(_TYPE_NAMES.sub(lambda found: found[1] or "", text)):
        if token == "...":
            raise ValueError("NumPy left out the middle")
        if source and source[-1] not in "[({,:" and token not in "])},:":
            source.append(",")
        source.append(token)
    with warnings.catch_warnings(action="ignore"):  # About backslashes in the user's text.
        return ast.literal_eval("".join(source))

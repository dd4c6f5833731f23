"""Read JSON values, one after another. libyaml would refuse surrogate pairs, and `json` alone gives no lines."""

import json
import math
import re
import sys
from collections.abc import Iterator

from kubectl_secure.yamltext.loader_scalars import whole
from kubectl_secure.yamltext.loader_tree import Document, Fault, too_deep

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}\n]|[^][{}\s,:]+')
_SPACE = re.compile(r"[ \t\r\n]*")
_HALF_PAIR = re.compile("[\ud800-\udfff]")
_WORDS = {"true": True, "false": False, "null": None}
# Only says where a valid value ends, and keeps none of it.
_VALIDATOR = json.JSONDecoder(object_pairs_hook=len, parse_int=len)


def read_json(text: str) -> Iterator[Document | Fault]:
    """Nothing follows a fault, since JSON has no separator to resume at."""
    position, line, index = 0, 1, 0
    while (space := _SPACE.match(text, position)) and (start := space.end()) < len(text):
        line += text.count("\n", position, start)
        try:
            position = _VALIDATOR.raw_decode(text, start)[1]
            yield _document(text, start, position, line, index)
        except json.JSONDecodeError as error:
            yield Fault(error.lineno, f"not valid JSON: {error.msg.removesuffix(' at')}")
            return
        except RecursionError:
            yield too_deep(line)
            return
        except Fault as fault:
            yield fault
            return
        line += text.count("\n", start, position)
        index += 1


def _document(text: str, start: int, end: int, line: int, index: int) -> Document:
    document = Document(index)
    for match in _TOKEN.finditer(text, start, end):
        token = match[0]
        if token == "\n":
            line += 1
        elif token[0] == '"':
            value = _HALF_PAIR.sub("\ufffd", json.loads(token)) if "\\" in token else sys.intern(token[1:-1])
            document.add(value, line)
        elif token in "{[":
            document.begin(dict if token == "{" else list, line)
        elif token in "]}":
            document.end()
        elif token in _WORDS:
            document.add(_WORDS[token], line)
        else:
            if not math.isfinite(number := float(token)):
                document.flaw = document.flaw or Fault(line, "infinity and NaN cannot be sent to Kubernetes")
            exact = abs(number) <= 2**63 and token.lstrip("-").isdecimal()
            document.add(int(token) if exact else whole(number), line)
    return document

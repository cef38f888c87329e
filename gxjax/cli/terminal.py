"""Printing text that may hold users' ids."""

import re
import sys

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str, *, to_errors: bool = False) -> None:
    """Control characters are shown, not obeyed, and so is what the terminal cannot encode."""
    stream = sys.stderr if to_errors else sys.stdout
    text = _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)

"""Globs for paths, as inputs, `--exclude` and `--tags-from` all take them."""

import re
from functools import lru_cache

from proflake._errors import UsageError

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_TOKEN = r"\*\*/|\*\*|\[!?+\]?+[^\]/]*\]|."
KEY = re.compile(r"\{([^{}/]+)\}")
"""A place in a template from which a tag is taken."""


@lru_cache
def regex(glob: str, is_template: bool = False) -> re.Pattern[str]:
    """Translate a glob. In a template, each `{key}` is a group that matches within one part of the path."""

    def translated(token: re.Match[str]) -> str:
        if token.lastindex:
            return "([^/]+?)"
        if len(token[0]) > 2 and token[0][0] == "[":
            return "[" + re.sub("^!", "^", re.sub(r"[\\^[&~|]", r"\\\g<0>", token[0][1:]))
        return _WILDCARDS.get(token[0]) or re.escape(token[0])

    tokens = f"{KEY.pattern}|{_TOKEN}" if is_template else _TOKEN
    try:
        return re.compile(re.sub(tokens, translated, glob.removeprefix("./"), flags=re.DOTALL), re.DOTALL)
    except re.error as error:
        raise UsageError(f"the pattern {glob!r} is not valid: {error.msg}") from None

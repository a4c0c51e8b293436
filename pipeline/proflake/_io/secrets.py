"""Takes what may be secret out of URLs: the user and password, and the query and fragment of a web address.

A `?` or `#` in a local path or in an object's key is part of the name, and stays.
"""

import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

# A normalised name has only one slash after the inner scheme of a chained URL, as in `zip://a::https:/host/b.zip`.
_WEB = r"(?:https?://|::https?:/)"
_WITH_ACCOUNTS = r"(?:(?:https?|s?ftp|ssh|smb|hdfs)://|::(?:https?|s?ftp|ssh|smb|hdfs):/)"
# A password may hold an unescaped `/`, `?` or `#`. Only digits before that character make a port.
_PASSWORD = r"(?:\d*|(?:\d*[^\d\s/:?#@]|[/?#])[^\s@]*)@(?:[^\s/?#]*@)?"
# A query ends at a space that no further parameter follows. The punctuation of a sentence around it is kept.
_REST_OF_QUERY = r"""(?:\S+ \S*&)*\S+?(['")]*[:,;]?(?:\s|$))"""

PATTERNS = (
    rf"(?i)((?:file|github|memory|tar|zip)://)|(://|::\w+:/)[^\s/:@\[]*:{_PASSWORD}",
    rf"(?i)({_WITH_ACCOUNTS})[^\n/?#]*@()",
    rf"(?i)({_WEB}(?: *[^\s?#])*)[?#]{_REST_OF_QUERY}",
    # A signature that was pasted after an object's key, as in `az://container/key?sv=...&sig=...`.
    rf"(?i)(://[^\s?]*)\?(?:\S*&)?(?:sig|(?:x-amz-|x-goog-)?signature)={_REST_OF_QUERY}",
)
"""Each is replaced everywhere by `REPLACEMENT`, in this order. They mean the same to Python and to DuckDB's RE2."""
REPLACEMENT = r"\1\2"

_SHORTEST_TELLING_VALUE = 8
"""A shorter value of a tag, such as a rank, may occur in a signature by chance."""
_CREDENTIAL = re.compile(r"(?i)[?#&][\w.-]*(sig|token|key|secret|pass|auth|credential|code|policy|session)[\w.-]*=")


def without_secrets(text: str) -> str:
    """Return a name, a tag or a message without the secrets of any URL in it."""
    for pattern in PATTERNS if ":/" in text else ():
        text = re.sub(pattern, REPLACEMENT, text, flags=re.ASCII)
    return text


def tag_value(given: str) -> str:
    """Clean a value that a user gave. It may be a link to a build, which keeps a query that holds no credential."""
    text = os.fsencode(given).decode(errors="backslashreplace")
    return without_secrets(text) if "@" in text or _CREDENTIAL.search(text) else text


def tags_without_secrets(tags: Mapping[str, str], paths: Iterable[str]) -> dict[str, str]:
    """Clean the tags of a run that release 1.1.0 or older read from these paths.

    Those releases made tags of the pieces of a URL, such as `a.json?sv` = `1&sig=...`, in which no pattern can find the
    secret. Such a tag is left out if its text is in the whole URL and not in the clean one.
    """
    pairs = [(unquote(path), unquote(clean)) for path in paths if (clean := without_secrets(path)) != path]

    def is_secret(piece: str) -> bool:
        return any(piece in f"{whole}\n" and piece not in f"{clean}\n" for whole, clean in pairs)

    def is_made_of_secret(key: str, value: str) -> bool:
        telling = value if len(value) >= _SHORTEST_TELLING_VALUE else f"/{value}\n"
        return any(map(is_secret, (f"/{key}=", f",{key}=", telling)))

    cleaned = {key: without_secrets(value) for key, value in tags.items()}
    return {key: value for key, value in cleaned.items() if not is_made_of_secret(key, unquote(value))}

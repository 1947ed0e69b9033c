"""Checks where the state is said to be. A mistaken location may hold a password, so no message here quotes it."""

import re

from fleethealth.errors import InputError

URL_FORM = "postgresql://USER:PASSWORD@HOST/DATABASE"
INVALID_URL = f"the state is not a valid PostgreSQL URL, {URL_FORM}; write @, / and % in a password as %40, %2F, %25"
_CONNECTION_STRING = re.compile(
    r"""
    (password|pwd)\s*=
    | (^|[\s;])(host|hostaddr|port|dbname|user|service|sslmode|passfile)\s*=
    | ^\W*postgres(ql)?(\+\w+)?(:|;|//)  # a URL whose :// is mistyped
    | ^(//)?[^/:]*:.*@                   # or missing
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Divided as libpq divides it.
_URL = re.compile(r"[^:]*://(?P<login>[^@/]*@)?(?P<hosts>[^/?]*)(?P<database>[^?]*)\??(?P<query>.*)", re.DOTALL)
_HOST = re.compile(r"(\[[^\]]*\]|[^\s:@=]*)(:\d*)?")
_SHOWN_PARAMETERS = ("host=", "hostaddr=", "port=", "dbname=", "service=")


def check_path(location: str) -> None:
    if _CONNECTION_STRING.search(location):
        raise InputError(
            f"the state looks like a database's connection string; write it as {URL_FORM}. "
            "If it is a SQLite file, rename that"
        )


def check_url(url: str) -> re.Match[str]:
    """Its parts. It is refused if libpq would take some of a password for another part, and so quote it."""
    parts = _URL.fullmatch(url)
    if (
        parts is None
        or re.search("^[^:]*=|password=", parts["login"] or "")
        or not all(map(_HOST.fullmatch, parts["hosts"].split(",")))
        or re.search("[@=]", parts["database"])
    ):
        raise InputError(INVALID_URL)
    return parts


def without_secrets(url: str) -> str:
    parts = check_url(url)
    query = "&".join(
        each for each in parts["query"].split("&") if each.startswith(_SHOWN_PARAMETERS) and each.count("=") == 1
    )
    return f"postgresql://{parts['hosts']}{parts['database']}{'?' if query else ''}{query}"

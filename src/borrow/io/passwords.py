"""Keeping the password of a database out of any text that may quote its address."""

import re

# Up to the last @, since a password that was not percent-encoded may hold any character.
_IN_ADDRESS = re.compile(r"(\b[a-z][a-z0-9+]*:/+[^:/\s]*:).*@", re.IGNORECASE | re.DOTALL)
_AS_OPTION = re.compile(r"(password\s*=\s*)('[^']*'|\S+)", re.IGNORECASE)


def without_passwords(text: str) -> str:
    """The text with `***` for each password.

    >>> without_passwords("no postgresql://ann:p@ss@localhost/shop#orders")
    'no postgresql://ann:***@localhost/shop#orders'
    """
    return _AS_OPTION.sub(r"\1***", _IN_ADDRESS.sub(r"\1***@", text))

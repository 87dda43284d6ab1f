"""Planetary Computer's signatures. They expire within a long job, so each read asks for one that is still good."""

import threading

from geochange.config.secrets import redact
from geochange.errors import InputError

_asking = threading.Lock()  # or every thread would fetch a token at once


def unsigned(href: str) -> str:
    """An item that was saved after signing holds signatures that have expired."""
    address, _, query = href.partition("?")
    return address if "sig=" in query else href


def signed(href: str) -> str:
    from planetary_computer import sas

    try:
        with _asking:
            return str(sas.sign_url(href))
    except (OSError, ValueError) as error:
        cause = type(error).__name__ if isinstance(error, ValueError) else error  # which would quote the answer
        raise InputError(redact(f"Cannot get a signature for {href} ({cause}). Check the network.")) from None


def forget_tokens() -> None:
    """For one that is refused before its time."""
    from planetary_computer import sas

    with _asking:
        sas.TOKEN_CACHE.clear()

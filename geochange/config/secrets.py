"""Keeps the secret parts of URLs out of errors, logs, tags and reports."""

import re
from urllib.parse import parse_qs

_REST = r"""[^\s"<>`]*[^\s"<>`'.,:;)}\]]"""  # to the end of a URL, sparing the punctuation of the sentence around it
# A query can hold spaces and quotes, as in filename="a.tif". It goes on past them if another &key= follows.
_QUERY = rf"""(?:[^\s"<>`]*+[ \t"<>`](?:(?!://)[^\n&]){{0,512}}&(?=[\w.%-]+=))*{_REST}"""
_CURL_OPTIONS = re.compile(rf"/vsicurl(?:_streaming)?/?\?({_QUERY})")
# An access key may hold a slash, so user:secret is told from host:port by the digits.
_CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/?]*@|[^\s/?:@]+:(?!\d+[/?])[^\s@]*@)")
_URL_QUERY = re.compile(rf"((?:(?<!vrt)://|/vsi\w+/)[^\s?\"<>]{{0,2048}})\?{_QUERY}")
# GDAL also names a remote file by its last part alone, query included. The options of vrt:// are no secret.
_BARE_QUERY = re.compile(rf"(vrt://[^\s?]*\?\S*)|(?<=\S)\?[\w.%-]+={_QUERY}")


def redact(text: str) -> str:
    """The text without the query string or the user:password@ of any URL in it.

    >>> redact("cannot open https://me:pw@example.org/a.tif?sig=123: 404")
    'cannot open https://example.org/a.tif: 404'
    """
    text = _CURL_OPTIONS.sub(lambda found: "/vsicurl/" + parse_qs(found[1]).get("url", [""])[0], text)
    text = _CREDENTIALS.sub("", text)
    text = _URL_QUERY.sub(r"\1", text)
    return _BARE_QUERY.sub(lambda found: found[1] or "", text)

from pathlib import Path

import pytest

from geochange.config.locations import absolute_source
from geochange.config.secrets import redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://h/a.tif?sig=SECRET&x=1", "https://h/a.tif"),
        ("https://h/a.tif?SECRET", "https://h/a.tif"),
        ("https://h/my scene.tif?sig=SECRET", "https://h/my scene.tif"),
        ("'/vsicurl/https://me:SECRET@h:80/a.tif?t=SECRET': 404", "'/vsicurl/https://h:80/a.tif': 404"),
        ("https://me:SE@CRET@h/a.tif", "https://h/a.tif"),
        ("s3://KEY:SE/CRET@bucket/a.tif", "s3://bucket/a.tif"),
        ("https://h:8080/a.tif?user=me@x.org&sig=SECRET", "https://h:8080/a.tif"),
        (
            "/vsicurl?header.key=SECRET&url=https%3A%2F%2Fme%3ASECRET%40h%2Fa.tif%3Fs%3DSECRET",
            "/vsicurl/https://h/a.tif",
        ),
        ("/vsicurl?url=https://h/a.tif?s=SECRET&t=SECRET failed", "/vsicurl/https://h/a.tif failed"),
        ("/vsis3/bucket/a.tif?SECRET", "/vsis3/bucket/a.tif"),
        ("a.tif?sig=SECRET, band 1: cannot read", "a.tif, band 1: cannot read"),
        ('{"a": "http://h/a?s=SECRET", "b": "http://h/b?s=SECRET"}', '{"a": "http://h/a", "b": "http://h/b"}'),
        ("vrt://https://h/a.tif?sig=SECRET", "vrt://https://h/a.tif"),
        ('https://h/a.tif?rscd=attachment; filename="a b.tif"&sig=SECRET: 404', "https://h/a.tif: 404"),
        ("a.tif?d=x y&sig=SECRET&e=z w&t=SECRET, band 1", "a.tif, band 1"),
        ("http://h/a?s=SECRET and http://h/b?x=1 2&s=SECRET differ", "http://h/a and http://h/b differ"),
        ("tls://me:SECRET@h:8786", "tls://h:8786"),
    ],
)
def test_secrets_are_removed(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "Did you mean 'summary'? Say so.",
        "/data/me@work/a.tif",
        "tcp://h:8786",
        "https://h:80/a@2x.tif",
        "vrt:///a?bands=1",
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize("start", ["https://h/a.tif", "/vsicurl/https://h/a.tif", "s3://bucket/a.tif"])
def test_a_query_is_encoded_so_that_no_space_splits_its_signature(start):
    name = absolute_source(f'{start}?name="a.tif"&sig=SE CRET%2B', Path())
    assert name == f"{start}?name=%22a.tif%22&sig=SE%20CRET%2B"
    assert redact(f"Cannot open {name}: 404") == f"Cannot open {start}: 404"


def test_a_space_in_a_web_address_is_encoded_and_one_in_an_object_s_key_is_left_to_gdal():
    assert absolute_source("https://h/my scene.tif?sig=1", Path()) == "https://h/my%20scene.tif?sig=1"
    assert absolute_source("s3://bucket/my scene.tif", Path()) == "s3://bucket/my scene.tif"

import pytest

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

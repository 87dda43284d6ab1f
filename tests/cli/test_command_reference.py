"""docs/commands.md and the help, against the commands themselves."""

import re
import shlex
from pathlib import Path

import click
import pytest
import scenes

import geochange
from geochange.cli.commands import commands
from geochange.cli.options import KEYS
from geochange.workflow import batch_table, targets

PAGE = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")
SECTIONS = dict(part.split("\n", 1) for part in PAGE.split("\n## ")[1:])


def rows(section):
    """The quoted words in each cell of each row that starts with one."""
    lines = re.findall(r"^\| (`.*) \|$", section, re.MULTILINE)
    return [[re.findall("`(.+?)`", cell) for cell in line.split(" | ")] for line in lines]


@pytest.mark.parametrize("name", commands.commands)
def test_each_command_s_options_are_listed_and_its_examples_parse(name):
    command, section = commands.commands[name], SECTIONS[name]
    listed = rows(section) + rows(SECTIONS["Options for running"]) * ("#options-for-running" in section)
    options = [option for option in command.params if isinstance(option, click.Option)]
    assert sorted(row[0] for row in listed) == sorted(option.opts for option in options)
    if "| key |" in section:
        keys = {tuple(option.opts): KEYS.get(option.name, option.name) for option in options}
        assert all(row[1] == [keys[tuple(row[0])]] for row in rows(section))
    for text in (section, command.help):
        examples = re.findall(rf"^ +geochange {name} ([^>&\n]*)", text, re.MULTILINE)
        assert examples
        for example in examples:
            command.make_context(name, shlex.split(example))


def test_every_key_of_the_summary_is_listed():
    summary = geochange.detect(*scenes.optical()[:2]).summary.as_dict()
    listed = rows(SECTIONS["The summary"])
    assert {key for row in listed for key in row[0]} == summary.keys()
    assert next(set(row[1]) for row in listed if row[0] == ["nodata_by_cause"]) == summary["nodata_by_cause"].keys()


def test_the_endings_of_outputs_and_the_table_s_columns_are_listed():
    listed = {key: tuple(endings) for keys, endings in rows(SECTIONS["Running again"]) for key in keys}
    assert listed.items() >= {key: endings for key, (_, endings) in targets._FORMATS.items()}.items()
    assert f"    {batch_table._HEADERS[0]}\n" in SECTIONS["Batches"]

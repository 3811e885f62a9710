import pytest

from greenflag.errors import Refused
from greenflag.settings.files import read_stack_file
from tests.support.stacks import STACK_FILES

CLEAN = STACK_FILES["prod"].read_text()
BOMB = "config:\n  a0: &a0 [x, x]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 30)}]\n" for n in range(1, 9)
)
MERGES = "config:\n  a0: &a0 {x: 1}\n" + "".join(
    f"  a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 30)}]}}\n" for n in range(1, 9)
)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("greenflag:", "").encode(),
        ("x-id: &id {id: 123456}\n" + CLEAN.replace("id: 123456", "<<: *id")).encode(),
    ],
    ids=["crlf", "bom", "utf-16", "bare-keys", "anchor"],
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, saved):
    (tmp_path / "stack.yaml").write_bytes(saved)
    assert read_stack_file(tmp_path / "stack.yaml") == read_stack_file(STACK_FILES["prod"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "  greenflag:limits: {gpus: {b200: 99}}\n", 'duplicate key "greenflag:limits"'),
        (CLEAN + "  limits: {gpus: {b200: 99}}\n", "sets greenflag:limits twice"),
        ("config:\n\tgithub:owner: acme\n", "on line 2"),
        ("greenflag:pools: {}\n", "top-level `config:`"),
        ("", "top-level `config:`"),
        (CLEAN.replace("    monthlyUsd", "monthlyUsd"), "'monthlyUsd' outside `config:`"),
        (CLEAN.replace("b200: 16", "b200: 016"), "016 needs quotes.* on line"),
        ("#" * 200_000, "over 128 KiB"),
        ("config: " + "[" * 5000, "nested more than 12 deep on line 1"),
        (BOMB, "past 128 KiB"),
        (f"config:\n  a: &a {'x' * 50_000}\n  b: [*a, *a]", "past 128 KiB"),
        (MERGES, "too many merged keys"),
        ("config: &self {a: *self}", "nested more than"),
    ],
    ids=lambda value: value[:24],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, text, cause):
    (tmp_path / "stack.yaml").write_text(text)
    with pytest.raises(Refused, match=cause):
        read_stack_file(tmp_path / "stack.yaml")


def test_a_yaml_error_does_not_quote_a_value(tmp_path):
    (tmp_path / "stack.yaml").write_text("config:\n  hubToken: hunter2\n  hubToken: hunter3\n")
    with pytest.raises(Refused, match="line 3") as raised:
        read_stack_file(tmp_path / "stack.yaml")
    assert "hunter" not in str(raised.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(Refused, match=r"Cannot read .*Pulumi\.prd\.yaml"):
        read_stack_file(tmp_path / "Pulumi.prd.yaml")

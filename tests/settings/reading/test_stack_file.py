import pytest

from greenflag.errors import UserError
from greenflag.settings.problems import SettingsError
from greenflag.settings.reading.stack_file import check_stack_file, read_stack_file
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
        f"---\n{CLEAN}---\n".encode(),
        CLEAN.replace(": ", ":\t").replace("\n", "\t\n").encode(),
    ],
    ids=["crlf", "bom", "utf-16", "bare-keys", "anchor", "document-marks", "tabs"],
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, saved):
    (tmp_path / "stack.yaml").write_bytes(saved)
    assert read_stack_file(tmp_path / "stack.yaml") == read_stack_file(STACK_FILES["prod"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "  greenflag:limits: {gpus: {b200: 99}}\n", 'duplicate key "greenflag:limits"'),
        (CLEAN + "  limits: {gpus: {b200: 99}}\n", "sets greenflag:limits twice"),
        ("config:\n\tgithub:owner: acme\n", "a tab stands where YAML needs spaces on line 2"),
        ("config:\n  a:\u00a0b\n  c: d\n", "lacks a plain space after its colon, on line 3"),
        ("greenflag:pools: {}\n", "top-level `config:`"),
        ("", "top-level `config:`"),
        (CLEAN.replace("    monthlyUsd", "monthlyUsd"), "'monthlyUsd' outside `config:`"),
        (
            CLEAN.replace("b200: 16", "b200: 016"),
            r"limits.gpus.b200: has a leading zero on line \d+",
        ),
        (CLEAN + "---\nconfig: {a: 1}\n", r"second YAML document from line \d+"),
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
    with pytest.raises(UserError, match=cause):
        read_stack_file(tmp_path / "stack.yaml")


def test_a_yaml_error_does_not_quote_a_value(tmp_path):
    (tmp_path / "stack.yaml").write_text("config:\n  hubToken: hunter2\n  hubToken: hunter3\n")
    with pytest.raises(UserError, match="line 3") as raised:
        read_stack_file(tmp_path / "stack.yaml")
    assert "hunter" not in str(raised.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Cannot read .*Pulumi\.prd\.yaml"):
        read_stack_file(tmp_path / "Pulumi.prd.yaml")


def with_check(tmp_path, keys):
    file = tmp_path / "stack.yaml"
    file.write_text(f"config:\n  engines:\n    e:\n      checks:\n        - {{{keys}}}\n")
    return file


# Pulumi 3.125.0 hands each of these to a program in another form.
CHANGED = (
    "0.10 0e12345 0x10 0X1F 07 089 0123 10.0 1_000 1e3 +5 .5 0o17 0b11 -0 0.00001 True 2025-1-9"
)


@pytest.mark.parametrize("word", [*CHANGED.split(), "1" * 24])
def test_text_that_pulumi_would_change_needs_quotes(tmp_path, word):
    keys = "revision: WORD, env: {A: WORD}, args: [a, WORD]"
    with pytest.raises(SettingsError, match="no quotes on line 5") as raised:
        check_stack_file(with_check(tmp_path, keys.replace("WORD", word)), "greenflag")
    assert [key.rpartition("].")[2] for key, _ in raised.value.problems] == [
        "revision",
        "env.A",
        "args[1]",
    ]
    quoted = read_stack_file(with_check(tmp_path, keys.replace("WORD", f'"{word}"')))
    assert quoted["greenflag:engines"]["e"]["checks"][0]["revision"] == word


def test_values_that_lose_nothing_need_no_quotes(tmp_path):
    keys = "args: [0.85, 8, 0, -1, true, 1.2.3, 1:30, no], speed: {maxSlowdown: 5.0, rounds: 1_0}"
    (check,) = read_stack_file(with_check(tmp_path, keys))["greenflag:engines"]["e"]["checks"]
    assert check["speed"] == {"maxSlowdown": 5, "rounds": 10}


def test_a_name_and_a_merged_value_need_quotes_too(tmp_path):
    (file := tmp_path / "stack.yaml").write_text(
        "x-a: &a {buildArgs: {CUDA: 13.0}}\nconfig:\n  engines: {0.10: {<<: *a}}\n"
    )
    with pytest.raises(SettingsError) as raised:
        read_stack_file(file)
    assert [key for key, _ in raised.value.problems] == [
        'greenflag:engines["0.10"]',
        'greenflag:engines["0.10"].buildArgs.CUDA',
    ]


@pytest.mark.parametrize("text", ["", "environment: [shared]", "config: {mode: 0755, name: 1.10}"])
def test_the_program_takes_a_file_with_no_settings_of_ours(tmp_path, text):
    (file := tmp_path / "stack.yaml").write_text(text)
    assert check_stack_file(file, "infra") is None

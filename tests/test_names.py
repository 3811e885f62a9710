import re

from hypothesis import given
from hypothesis import strategies as st

from greenflag.names import Names, ReleaseName

NAME = st.from_regex(r"[a-z0-9]{1,30}(-[a-z0-9]{1,15}){0,2}", fullmatch=True)


def limited(stack, name):
    names = Names(stack)
    return [
        (names.node_pool(name), 40),
        (names.label(name), 45),
        (names.builder_label(name), 45),
        (names.repository(name, "release-cache"), 63),
        (names.service_account(name, "release-build"), 30),
    ]


@given(NAME, NAME)
def test_every_name_is_valid_for_its_service(stack, name):
    for text, limit in [*limited(stack, name), (Names(stack).cluster, 40)]:
        assert re.fullmatch(rf"[a-z][a-z0-9-]{{2,{limit - 2}}}[a-z0-9]", text)


@given(NAME, NAME)
def test_long_names_that_differ_only_at_the_end_stay_apart(stack, name):
    assert not set(limited(stack, f"{name}-1")) & set(limited(stack, f"{name}-2"))


@given(NAME, st.binary(min_size=32, max_size=32).map(bytes.hex), st.booleans())
def test_a_release_tag_is_parsed_into_what_it_was_made_from(stack, digits, is_rebuild):
    commit, digest = digits[:40], digits[::-1]
    tag = Names(stack).release_tag(commit, f"sha256:{digest}" if is_rebuild else None)
    expected = ReleaseName(stack, commit[:12], digest[:8] if is_rebuild else None)
    assert ReleaseName.parse(tag) == expected
    assert Names(stack).is_release_tag(tag)
    assert not Names(f"{stack}x").is_release_tag(tag)
    assert not Names(stack).is_release_tag(tag[:-1])

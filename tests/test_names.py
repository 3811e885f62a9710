import re

from hypothesis import given
from hypothesis import strategies as st

from greenflag.names import Names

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

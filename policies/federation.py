"""The rule that workload identity federation trusts GitHub repositories by id.

A repository's name is not enough, since anyone can register it again once it is free.
"""

import re
from collections.abc import Iterator

from greenflag.audit.model import UNKNOWN, Resource, known
from greenflag.policies.access import grants
from greenflag.policies.rule import ResourceRule, StackInputs

PROVIDER = "gcp:iam/workloadIdentityPoolProvider:WorkloadIdentityPoolProvider"
GITHUB = "token.actions.githubusercontent.com"
BY_NAME = re.compile(r"/attribute\.(repository|repository_owner|actor)/|/subject/repo:[^@]*$")

CLAIM = r"""(assertion|attribute)(\.repository_id|\[["']repository_id["']\])"""
ID = r"""["']\d+["']"""
TESTS_ID = re.compile(rf"{CLAIM}=={ID}|{ID}=={CLAIM}|{CLAIM}in\[{ID}(,{ID})*,?\]")
TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|&&|\|\||\S""")
MAX_NESTING = 20


def federation_by_id(resource: Resource, stack: StackInputs) -> Iterator[str]:
    if resource.type == PROVIDER and GITHUB in str(known(resource.props, "oidc", "issuerUri")):
        condition = resource.props.get("attributeCondition") or ""
        if condition != UNKNOWN and not _requires_id(TOKEN.findall(condition)):
            yield (
                "Its attributeCondition admits tokens whatever their repository id. Require "
                "assertion.repository_id == '123', with the number in quotes, in every branch."
            )
    for _, member in grants(resource):
        if member and "/workloadIdentityPools/" in member and BY_NAME.search(member):
            yield f"It trusts {member} by name. Bind attribute.repository_id instead."


def _requires_id(tokens: list[str], nesting: int = 0) -> bool:
    """Whether a CEL condition can only be true for named repository ids."""
    if nesting > MAX_NESTING or len(_split(tokens, "?")) > 1:
        return False
    for operator, combine in (("||", all), ("&&", any)):
        if len(parts := _split(tokens, operator)) > 1:
            return combine(_requires_id(part, nesting) for part in parts)
    if tokens[:1] == ["("] and len(_split(tokens[1:], ")")[0]) == len(tokens) - 2:
        return _requires_id(tokens[1:-1], nesting + 1)
    return bool(TESTS_ID.fullmatch("".join(tokens)))


def _split(tokens: list[str], operator: str) -> list[list[str]]:
    """Splits tokens at each `operator` that is outside brackets."""
    parts: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        if token == operator and depth == 0:
            parts.append([])
        else:
            parts[-1].append(token)
            if token in ("(", "["):
                depth += 1
            elif token in (")", "]"):
                depth -= 1
    return parts


RULES = (
    ResourceRule(
        "federation-by-id", "Federation must be bound to repository ids.", federation_by_id
    ),
)

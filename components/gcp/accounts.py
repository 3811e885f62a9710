"""Creates service accounts one at a time, to stay within Google's rate limit.

A new project may create about five accounts a minute, and the provider retries a refusal for only
two minutes. It also waits ten seconds after each account, so a chain of them keeps to about that
rate. The chain is made of `depends_on` alone, so a change in its order changes no resource.
"""

import pulumi
import pulumi_gcp as gcp


class AccountChain:
    """Service accounts, each of which is created after the one before it."""

    def __init__(self) -> None:
        self.accounts: list[gcp.serviceaccount.Account] = []

    def add(
        self, name: str, account_id: str, description: str, opts: pulumi.ResourceOptions
    ) -> gcp.serviceaccount.Account:
        in_turn = pulumi.ResourceOptions(depends_on=self.accounts[-1:])
        account = gcp.serviceaccount.Account(
            name, account_id=account_id, description=description, opts=opts.merge(in_turn)
        )
        self.accounts.append(account)
        return account

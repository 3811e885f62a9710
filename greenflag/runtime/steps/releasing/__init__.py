"""The steps that write to the release ledger. Only the release branch's workflow can run them."""

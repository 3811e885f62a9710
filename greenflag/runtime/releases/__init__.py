"""The release ledger: append-only records in the registry, and the queries on them."""

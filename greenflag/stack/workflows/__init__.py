"""GitHub Actions workflows as typed data, rendered from the same settings as the runners."""

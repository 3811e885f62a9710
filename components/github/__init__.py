"""Components for GitHub: workflows, their secrets and variables, and runner groups."""

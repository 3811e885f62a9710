"""`greenflag doctor`: checks a stack's prerequisites and health. Only the registry check writes."""

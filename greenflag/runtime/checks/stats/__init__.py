"""The statistical tests that compare the candidate with a control."""

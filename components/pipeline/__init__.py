"""`Pipeline`, the one component that reads the stack's settings and connects the others."""

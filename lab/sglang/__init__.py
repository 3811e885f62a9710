"""A fork of real SGLang, made at run time, and its way through the lab on the CPU."""

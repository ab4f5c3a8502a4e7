"""The passes over the loop form. `optimise` finds what each loop allows, and `host` and `gpu` decide how it runs."""

"""The loop form: a function as loops over arrays, in which subscripts are still apart and integers are still sums."""

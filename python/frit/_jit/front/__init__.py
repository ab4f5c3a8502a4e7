"""The front end: from a function's syntax tree and its arguments' types to the loop form."""

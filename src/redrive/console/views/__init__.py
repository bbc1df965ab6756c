"""One blueprint for each thing that an operator looks at. Only `actions` and `controls` change anything."""

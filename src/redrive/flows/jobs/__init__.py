"""A job from its proposal to its report."""

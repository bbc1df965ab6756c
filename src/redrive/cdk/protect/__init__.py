"""What `protect()` builds in the stack of a source."""

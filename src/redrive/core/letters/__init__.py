"""A letter, the message that it came from, and the words for its cause and state."""

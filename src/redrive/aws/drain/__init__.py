"""The queues and files that `peek` and `drain` use."""

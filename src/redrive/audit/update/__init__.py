"""`init --update`: what a settings file lacks, and how that is written into it."""

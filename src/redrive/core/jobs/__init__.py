"""What operators ask for: jobs, repairs, pauses and mutes."""

"""What a deployment has one of: storage, functions, monitoring and the drill."""

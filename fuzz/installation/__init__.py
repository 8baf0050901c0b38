"""What is installed on this machine, and which of it the user named."""

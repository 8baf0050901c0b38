"""The processes that run programs, and their limits on time and memory."""

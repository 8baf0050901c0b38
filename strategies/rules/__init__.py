"""How features go together, and which of them a case may have."""

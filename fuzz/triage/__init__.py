"""Reading findings, and deciding on them."""

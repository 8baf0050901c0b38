"""The strategies for models, scripts and cases, and drawing from them by a key."""

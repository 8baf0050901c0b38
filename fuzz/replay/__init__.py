"""Running stored entries again."""

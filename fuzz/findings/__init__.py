"""The one path from a failure to an entry, for campaigns and checks alike."""

"""Cases for a model that a user supplies: what it takes, and how its calls are drawn."""

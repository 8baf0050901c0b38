"""TFLite: two builders, LiteRT and TFLite Micro."""

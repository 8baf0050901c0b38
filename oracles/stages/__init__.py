"""What a builder, a converter and a runtime are, and the code that their programs share."""

"""Code that loads a supplied model in a worker. It is pasted as text, as the runtimes' is.

Each file has a `describe` for the interface, and what makes a noisy twin of the model.
"""

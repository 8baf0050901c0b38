"""One folder for each framework, and the table of the routes through them."""

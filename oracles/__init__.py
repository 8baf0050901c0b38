"""How a case is run and judged."""

"""What a block's class has, what its module declares, and how it is drawn into a chain."""

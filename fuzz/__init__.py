"""What a user does: campaigns, the corpus, replay and reproducers."""

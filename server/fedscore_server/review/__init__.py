"""The pages on which clinicians explore, reshape and choose scores, and decide on updates."""

"""From raw procedures to a tokenised corpus and its triplets."""

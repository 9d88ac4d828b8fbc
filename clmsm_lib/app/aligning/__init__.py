"""What lies behind `align`: finding the actions in a text, matching them, and showing the matches."""

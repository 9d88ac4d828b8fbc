"""Tables, figures and the published numbers that they compare with."""

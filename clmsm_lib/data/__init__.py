"""Finding data sets, and one reader for each format."""

"""What lies behind `track`: loading, scoring and teaching a tracker, and proposing entities."""

"""What each notebook computes, as stages that are built once and cached."""

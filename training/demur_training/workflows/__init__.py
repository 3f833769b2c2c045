"""What each training command does, from files to a summary."""

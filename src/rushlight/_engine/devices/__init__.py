"""What each kind of processor needs to run steps."""

"""Remove all that history holds of a stream, and keep it from coming back."""

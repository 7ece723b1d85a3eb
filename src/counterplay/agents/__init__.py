"""Players that learn during a match, and wrappers around other players."""

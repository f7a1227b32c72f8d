"""Traffic sources: the rules that decide an event's source (`touches`), site categories and channels."""

"""Marts: analysis tables that build on a Session. They use only the public API, so users can copy and adapt them."""

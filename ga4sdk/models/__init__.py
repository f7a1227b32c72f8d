"""The built-in models: sessions, events, transactions and the marts that build on them."""

"""The private tables and shared column definitions from which sessions, transactions and marts are derived."""

"""Table specifications, and the state that the warehouse's ledger stores about each published table."""

"""The base classes that users configure and subclass, and the compiler that turns them into `Table` specifications."""

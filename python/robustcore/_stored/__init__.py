"""How a result is kept, and how an old one is opened. docs/architecture.md has the steps."""

from robustcore._stored import old_paths
from robustcore._stored.door import Frozen, Stored, restore, stored_tuple
from robustcore._stored.formats import FORMAT, State, migration

old_paths.install()

__all__ = ["FORMAT", "Frozen", "State", "Stored", "migration", "restore", "stored_tuple"]

"""The SQLite store. Calls are short and made on the event loop, so a transaction is never interleaved."""

import hmac
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from conformance.reference.core.startup import SetupError

APPLICATION_ID = 0x434F4E46
SCHEMA = (
    "PRAGMA user_version = 1",
    f"PRAGMA application_id = {APPLICATION_ID}",
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE objects (
        position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL,
        parent TEXT NOT NULL, name TEXT NOT NULL, revision INTEGER NOT NULL, created REAL NOT NULL,
        fields TEXT NOT NULL)""",
    "CREATE INDEX objects_by_parent ON objects (kind, parent, position)",
    "CREATE INDEX objects_by_name ON objects (kind, parent, name, position)",
    """CREATE TABLE revisions (
        object TEXT REFERENCES objects (id) ON DELETE CASCADE, revision INTEGER, author TEXT NOT NULL,
        PRIMARY KEY (object, revision)) WITHOUT ROWID""",
    """CREATE TABLE deliveries (
        object TEXT REFERENCES objects (id) ON DELETE CASCADE, environment TEXT, due REAL NOT NULL,
        failure TEXT, sent TEXT NOT NULL, held TEXT, PRIMARY KEY (object, environment))""",
    "CREATE INDEX deliveries_by_due ON deliveries (due)",
    """CREATE TABLE keys (
        identity TEXT PRIMARY KEY, route TEXT NOT NULL, fingerprint TEXT NOT NULL, result TEXT NOT NULL,
        expires REAL NOT NULL)""",
    "CREATE INDEX keys_by_expiry ON keys (expires)",
    "CREATE TABLE nonces (nonce TEXT PRIMARY KEY, expires REAL NOT NULL)",
    "CREATE INDEX nonces_by_expiry ON nonces (expires)",
)
# From each version to the next.
MIGRATIONS = (
    (
        """CREATE TABLE notifications (
            object TEXT REFERENCES objects (id) ON DELETE CASCADE, parent TEXT NOT NULL, name TEXT NOT NULL,
            event TEXT NOT NULL)""",
        "CREATE INDEX notifications_by_object ON notifications (object)",
        "CREATE INDEX notifications_by_name ON notifications (parent, name)",
    ),
)
SCHEMA_VERSION = 1 + len(MIGRATIONS)


class Database:
    def __init__(self, path: Path | None, contract: str) -> None:
        try:
            if path and not path.exists():
                path.touch(mode=0o600)  # it holds the secret behind every token
            self._connection = sqlite3.connect(
                path.absolute() if path else ":memory:",
                timeout=1,
                isolation_level=None,
                check_same_thread=False,
            )
        except (OSError, sqlite3.Error) as error:
            raise SetupError(f"Cannot open the database {path}: {error}") from error
        self.execute = self._connection.execute
        try:
            self._prepare(contract)
        except (sqlite3.Error, SetupError) as error:
            self.close()
            raise SetupError(f"Cannot use the database {path}: {error}.") from error
        self._secret = self.setting("secret").encode()

    def _prepare(self, contract: str) -> None:
        # Keys in flight are held in memory, which is right only while one process owns the file.
        self.execute("PRAGMA locking_mode = EXCLUSIVE")
        self.execute("PRAGMA foreign_keys = ON")
        with self.transaction():
            if not self.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in SCHEMA:
                    self.execute(statement)
                self.set_setting("contract", contract)
                self.set_setting("secret", secrets.token_hex(32))
                self.set_setting("clock_offset", "0")
            if self.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise SetupError("it belongs to another program")
            if (version := self.execute("PRAGMA user_version").fetchone()[0]) not in range(
                1, SCHEMA_VERSION + 1
            ):
                raise SetupError(f"it has schema version {version}, and this release reads {SCHEMA_VERSION}")
            if (made_for := self.setting("contract")) != contract:
                raise SetupError(f"it was made with --contract {made_for}")
            for statement in chain.from_iterable(MIGRATIONS[version - 1 :]):
                self.execute(statement)
            self.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
        self.execute("PRAGMA journal_mode = WAL")
        self.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Never await inside it."""
        self.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def setting(self, name: str) -> str:
        return str(self.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()[0])

    def set_setting(self, name: str, value: str) -> None:
        self.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))

    def secret_for(self, purpose: str) -> str:
        """A secret that is unique to this database and this purpose."""
        return hmac.digest(self._secret, purpose.encode(), "sha256").hex()

    def close(self) -> None:
        self._connection.close()

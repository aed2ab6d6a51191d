"""What can go wrong, sorted by who can mend it."""


class LakewrightError(Exception):
    """The root of every error that Lakewright raises on purpose. The table holds only whole, finished steps."""

    retryable = False
    """Whether the same call may succeed later with nothing changed."""


class UsageError(LakewrightError):
    """The call is wrong, or something that it needs is not installed."""


class ContractError(UsageError):
    """A contract or `lakewright.yaml` is wrong, or does not fit its table."""


class HeldError(LakewrightError):
    """One delivery cannot be loaded as it is. The others can."""


class AuditError(LakewrightError):
    """What was written differs from what was meant, so it was not committed."""


class TableError(LakewrightError):
    """The table or its ledger is damaged, or was changed in a way that needs a person."""


class MissingFileError(TableError):
    """A file of the version in hand is gone: it is lost, or the table has moved on and been vacuumed."""


class StorageError(LakewrightError):
    """A disk, object store or catalog failed."""

    retryable = True


class ConflictError(LakewrightError):
    """Another writer committed first, and nothing of ours was committed."""

    retryable = True

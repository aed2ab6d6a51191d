"""What a contract's expectations said of one load."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ExpectationResult:
    """One expectation over the deliveries of one load. Plain values only: it is kept in the commit's summary."""

    number: int
    """Its place in the contract's list, from 0."""
    type: str
    severity: str
    success: bool
    message: str
    """For a person: the expectation, its column, and what was found."""


@dataclass(frozen=True)
class Evaluation:
    results: tuple[ExpectationResult, ...] = ()
    held: dict[str, str] = field(default_factory=dict)
    """The deliveries that must not be loaded, by `_source_file`, with the reason."""

"""Day/month order and the decimal mark, settled once per file and column.

Blocks are converted in parallel, so each uses what is known so far and leaves its evidence here. At the end of the
file the evidence gives a verdict. In the rare case that a block guessed otherwise, the file is read again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from lakewright.errors import HeldError


@dataclass(frozen=True)
class Question:
    usual: str
    readings: Mapping[str, str]
    remedy: str


MARK = Question(".", {".": "a decimal point", ",": "a decimal comma"}, 'Set `source.decimal` to "." or ",".')
ORDER = Question(
    "day",
    {"day": "the day first", "month": "the month first"},
    'Set `formats` on the column, such as ["%d/%m/%Y"] or ["%m/%d/%Y"].',
)

Example = Callable[[], str]
"""The line, column and value, worked out only for the first of a kind."""


@dataclass
class _Evidence:
    question: Question
    proofs: dict[str, str] = field(default_factory=dict)
    """For each answer, a value that can only be read that way."""
    ambiguous: dict[bool, str] = field(default_factory=dict)
    """A value that reads both ways, by whether the usual answer may be assumed for it."""
    used: set[str] = field(default_factory=set)


class Spelling:
    """What one file's values say about how it is written."""

    def __init__(self, delimiter: str | None = None, answers: Mapping[str, str] | None = None) -> None:
        self.delimiter = delimiter
        self.answers = dict(answers or {})
        self.columns: dict[str, _Evidence] = {}
        self.other_commas = False
        """Whether a column that is not declared as a number has decimal commas."""

    def _evidence(self, column: str, question: Question) -> _Evidence:
        return self.columns.setdefault(column, _Evidence(question))

    def known(self, column: str) -> str | None:
        proofs = list(self.columns[column].proofs) if column in self.columns else []
        return self.answers.get(column) or next(iter(proofs), None)

    def prove(self, column: str, question: Question, answer: str, example: Example) -> None:
        if answer not in (proofs := self._evidence(column, question).proofs):
            proofs.setdefault(answer, example())

    def choose(self, column: str, question: Question, example: Example, *, assumable: bool) -> str:
        """The answer to use for ambiguous values, for now."""
        evidence = self._evidence(column, question)
        if assumable not in evidence.ambiguous:
            evidence.ambiguous.setdefault(assumable, example())
        evidence.used.add(answer := self.known(column) or question.usual)
        return answer

    def absorb(self, other: Spelling) -> None:
        """Take in the evidence from another part of the same file."""
        self.other_commas |= other.other_commas
        for column, theirs in other.columns.items():
            ours = self._evidence(column, theirs.question)
            ours.proofs, ours.ambiguous = theirs.proofs | ours.proofs, theirs.ambiguous | ours.ambiguous
            ours.used |= theirs.used

    def settle(self) -> dict[str, str]:
        """The answer for each column. Raises HeldError where values conflict or nothing settles them."""
        has_commas = self.other_commas or "," in self.answers.values()
        has_commas |= any("," in evidence.proofs for evidence in self.columns.values())
        answers = dict(self.answers)
        for column, evidence in sorted(self.columns.items()):
            question = evidence.question
            if column in answers:
                continue
            if len(evidence.proofs) > 1:
                (one, first), (other, second) = sorted(evidence.proofs.items())
                raise HeldError(
                    f"{first} has {question.readings[one]}, but {second} has {question.readings[other]}. "
                    f"{question.remedy} The values that do not fit are then rejects."
                )
            doubt = evidence.ambiguous.get(False) or (has_commas and question == MARK and evidence.ambiguous.get(True))
            if evidence.proofs:
                answers[column] = next(iter(evidence.proofs))
            elif doubt:
                raise HeldError(
                    f"{doubt} can be read with {' or with '.join(question.readings.values())}, "
                    f"and no other value in the column settles it. {question.remedy}"
                )
            elif evidence.ambiguous:
                answers[column] = question.usual
        return answers

    def is_beyond_doubt(self) -> bool:
        """Whether any part of these values, as a file of its own, would be read just as they were."""
        for evidence in self.columns.values():
            unusual = set(evidence.proofs) - {evidence.question.usual}
            # Once points are proven, the fast path takes `1.234` without noting it.
            unnoted = evidence.question == MARK and self.delimiter not in (",", None)
            if False in evidence.ambiguous or unusual or unnoted:
                return False
        return True

    def guessed_right(self, answers: Mapping[str, str]) -> bool:
        return all(evidence.used <= {answers.get(column)} for column, evidence in self.columns.items())

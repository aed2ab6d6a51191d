"""The Delta features that we could not honour, since we write the data files ourselves."""

from __future__ import annotations

from deltalake import DeltaTable

# Each of these asks nothing of a writer unless the table's properties or schema use it, which is checked below.
_HARMLESS = {
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "columnMapping",
    "generatedColumns",
    "identityColumns",
    "invariants",
    "timestampNtz",
}
CLUSTERING = frozenset({"clustering", "domainMetadata"})
CHANGE_READING = frozenset({"deletion vectors", "column mapping"})
_IN_SCHEMA = {
    '"delta.generationExpression":': "generated columns",
    '"delta.invariants":': "column invariants",
    '"delta.identity.start":': "identity columns",
}


def unsupported_features(handle: DeltaTable) -> list[str]:
    protocol, properties, schema = handle.protocol(), handle.metadata().configuration, handle.schema().to_json()
    declared = {*(protocol.reader_features or ()), *(protocol.writer_features or ())}
    found = ["deletion vectors" if name == "deletionVectors" else name for name in sorted(declared - _HARMLESS)]
    found += [feature for mark, feature in _IN_SCHEMA.items() if mark in schema]
    if any(key.startswith("delta.constraints.") for key in properties):
        found.append("CHECK constraints")
    if properties.get("delta.columnMapping.mode", "none") != "none":
        found.append("column mapping")
    return found

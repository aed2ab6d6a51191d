"""Random sequences of operations, beside a few lines of plain Python that say what the table should hold."""

import copy
import os
import random
from datetime import timedelta

import pytest
from projects import MERGE

from lakewright import TableError

SEEDS = range(40 if os.environ.get("SOAK") else 2)


class Model:
    """`loaded` maps each path to its records (line, id, v, seq, op) and to the lines that are open rejects."""

    def __init__(self, merge):
        self.merge, self.landing, self.loaded, self.nulls = merge, {}, {}, False

    def read(self, records):
        return records, {line for line, _, _, seq, _ in records if seq == "?" and not self.nulls}

    def accepted(self, path, delivery):
        return [(r[1], -1 if r[3] == "?" else r[3], path, r[0], r) for r in delivery[0] if r[0] not in delivery[1]]

    def winners(self):
        records = sorted(each for path, delivery in self.loaded.items() for each in self.accepted(path, delivery))
        return list({each[0]: each for each in records}.values()) if self.merge else records

    def rows(self):
        rows = [(record, path) for _, _, path, _, record in self.winners() if not self.merge or record[4] != "D"]
        return sorted(([id_, v, None if seq == "?" else seq, path] for (_, id_, v, seq, _), path in rows), key=repr)

    def is_held(self, path, fresh):
        if path not in self.loaded:
            return False
        new = self.accepted(path, fresh)
        supplied = [each for each in self.winners() if each[2] == path and self.merge]
        setback = any(not any(n[0] == old[0] and n[1] >= old[1] for n in new) for old in supplied)
        return setback or (not new and bool(self.accepted(path, self.loaded[path])))

    def ingest(self, reload=False):
        fresh = {path: self.read(records) for path, records in self.landing.items()}
        fresh = {p: d for p, d in fresh.items() if reload or self.loaded.get(p, [None])[0] != d[0]}
        if reload and self.merge:
            self.merge = False
            held = any(self.is_held(*each) for each in fresh.items())
            self.merge, self.loaded = True, self.loaded if held else fresh
        else:
            self.loaded |= {path: delivery for path, delivery in fresh.items() if not self.is_held(path, delivery)}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("merge", [False, True], ids=["append", "merge"])
def test_the_table_agrees_with_the_model(t, merge, seed):
    rng, model, versions, width = random.Random(f"{seed}{t.format}{merge}"), Model(merge), {}, 9
    keys = MERGE if merge else {"partition_by": ["v"], "on_duplicate": "load"}

    def declare():
        columns = MERGE["columns"] | {"seq": f"decimal({width},0)"}
        t.declare(columns=columns, source={"path": "*", "null_values": ["?"] if model.nulls else []})

    t.declare(**keys, sort_by=["id"], on_change="replace", max_rejected="100%")
    declare()
    t.ingest()
    for _ in range(25):
        action = rng.choices(ACTIONS, WEIGHTS)[0]
        if action == "land":
            for path in rng.sample([f"{letter}.csv" for letter in "abcdef"], rng.randint(1, 2)):
                records = [
                    (line, rng.randrange(6), rng.choice("xyz"), rng.choice([1, 2, 3, 4, "?"]), rng.choice("UUUD"))
                    for line in range(2, rng.randint(3, 7))
                ]
                model.landing[path] = records
                t.land({path: "id,v,seq,op\n" + "".join(",".join(map(str, each[1:])) + "\n" for each in records)})
            if rng.random() < 0.8:
                t.ingest()
                model.ingest()
        elif action == "remove" and model.landing:
            del model.landing[path := rng.choice(sorted(model.landing))]
            t.land({path: None})
        elif action == "reload" and merge and not set(model.loaded) <= set(model.landing):
            with pytest.raises(TableError):
                t.ingest(reload=True)
        elif action == "reload":
            t.ingest(reload=True)
            model.ingest(reload=True)
        elif action == "replay":
            model.nulls = True
            declare()
            t.replay()
            model.loaded = {path: (records, set()) for path, (records, _) in model.loaded.items()}
            model.nulls = False
            declare()
        elif action == "migrate":
            width += 1
            declare()
            t.declare(partition_by=rng.choice([["v"], ["bucket(2, id)"], None])).migrate()
        elif action == "rollback" and versions:
            t.rollback(version := rng.choice(sorted(versions)))
            model.loaded = copy.deepcopy(versions[version])
            t.migrate()
        elif action == "optimize":
            t.optimize()
        elif action == "vacuum":
            t.vacuum(retention=timedelta(0))
            versions.clear()
        versions[t.snapshot().version] = copy.deepcopy(model.loaded)
        found = [[id_, v, None if seq is None else int(seq), path] for id_, v, seq, path in t.rows(*COLUMNS)]
        assert sorted(found, key=repr) == model.rows(), action
        open_rejects = {(path, line) for path, (_, lines) in model.loaded.items() for line in lines}
        assert {(reject.file, reject.line) for reject in t.rejects().rejects} == open_rejects, action
    assert t.verify().findings == ()


COLUMNS = ("id", "v", "seq", "_source_file")
ACTIONS = ("land", "remove", "reload", "replay", "migrate", "rollback", "optimize", "vacuum")
WEIGHTS = (8, 1, 2, 2, 2, 2, 2, 1)

"""Records the stored shapes of the present schema revision, unless that revision has been released."""

import sys

from fleethealth.store.schema import REVISION
from support.commands import PROJECT
from support.releases import RELEASES
from support.stored_shapes import describe

if RELEASES[-1].schema_revision >= REVISION:
    sys.exit(
        f"revision {REVISION} is released and cannot change; add a migration under store/migrations/versions, "
        "even an empty one, and set REVISION in store/schema.py to it"
    )
record = PROJECT / f"tests/compatibility/stored_shapes/{REVISION}.txt"
record.write_text(describe())
print(f"wrote {record}")

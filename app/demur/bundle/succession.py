"""Which versions of a model can take over from each other without breaking a caller."""

from dataclasses import dataclass

from demur.errors import show
from demur.schema.base import Label
from demur.schema.manifest import Manifest


@dataclass(frozen=True)
class Interface:
    """What a caller depends on: how a row is sent, and the shape of its answer."""

    kind: str
    shape: tuple[int, ...]
    columns: dict[str, str]
    """In order, each with its kind or, for a date, its spelling."""
    excluded: frozenset[str]
    answer: str
    """The task and the targets."""
    labels: tuple[Label, ...] = ()

    @staticmethod
    def of(manifest: Manifest) -> Interface:
        schema, head = manifest.inputs, manifest.head
        answer = f"{head.task} of {', '.join(map(repr, head.target_names))}"
        labels = tuple(head.labels) if head.task == "classification" else ()
        if schema.kind != "table":
            shape = schema.shape if schema.kind == "tensor" else ()
            return Interface(schema.kind, shape, {}, frozenset(), answer, labels)
        columns = {
            c.name: f"date spelt {c.format}" if c.kind == "date" and c.format else c.kind
            for c in schema.columns
        }
        return Interface("table", (), columns, frozenset(schema.excluded), answer, labels)

    def break_from(self, old: Interface) -> str | None:
        """Say how a request or a reader that works with `old` would fail with this one."""
        if (self.kind, self.shape) != (old.kind, old.shape):
            return f"it takes {self.kind}s{f' of the shape {self.shape}' * bool(self.shape)}"
        if self.answer != old.answer:
            return f"it answers by {self.answer}"
        # In Python True == 1, and in JSON they differ.
        labels = {(label, isinstance(label, bool)) for label in self.labels}
        if lost := [
            label for label in old.labels if (label, isinstance(label, bool)) not in labels
        ]:
            return f"it lacks the labels {show(lost)}"
        if added := [name for name in self.columns if name not in old.columns]:
            return f"it has the new columns {show(added)}"
        if gone := [name for name in old.columns if name not in self.columns]:
            return f"it lacks the columns {show(gone)}"
        if list(self.columns) != list(old.columns):
            return "its columns are in another order"
        for name, kind in self.columns.items():
            was = old.columns[name]
            if kind not in (was, "ignored") and not (was == "date" and kind.startswith("date")):
                return f"it reads {show(name)} as a {kind}"
        if refused := sorted(old.excluded - self.excluded):
            return f"it no longer lets a row carry {show(refused)}"
        return None


def describe_break(version: int, old_version: int, cause: str) -> str:
    return f"Version {version} would break the callers of {old_version}: {cause}."


def succession(versions: dict[int, Interface]) -> tuple[list[int], dict[int, str]]:
    """Return the versions that follow on from the oldest, and why each other one does not.

    This depends only on what is on disk, so that replicas and restarts all agree.
    """
    line: list[int] = []
    held: dict[int, str] = {}
    for version in sorted(versions):
        if line and (cause := versions[version].break_from(versions[line[-1]])):
            held[version] = describe_break(version, line[-1], cause)
        else:
            line.append(version)
    return line, held

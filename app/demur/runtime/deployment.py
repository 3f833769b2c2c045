"""Choose which of a model's versions is in service, and which others stay loaded."""

from collections.abc import Container
from dataclasses import dataclass, replace

from demur.bundle.succession import Interface, describe_break, succession
from demur.errors import InputError, PolicyError
from demur.runtime.rules import Rules
from demur.runtime.served_model import ServedModel
from demur.runtime.shelf import Entry, Shelf
from demur.schema.policy_file import ModelPolicy, PolicyFile
from demur.schema.responses import Refusal


@dataclass(frozen=True)
class Deployment:
    in_service: ServedModel
    loaded: dict[str, tuple[ServedModel, Rules]]
    """By version, newest first."""
    held: dict[int, str]
    """Why some versions answer only when they are named."""
    selection: tuple[int | None, int | None]
    """The policy's `version` and `follow`."""
    bundle_keys: frozenset[str]
    """Of the versions that were on disk."""
    superseded_key: str | None = None
    """Of the version whose deletion promoted a breaking one. Restoring it undoes that."""


def plan(
    current: dict[str, Deployment],
    entries: dict[str, list[Entry]],
    policy: PolicyFile,
    shelf: Shelf,
    *,
    strict: bool,
) -> tuple[dict[str, Deployment], list[Refusal]]:
    """A model with nothing sound on disk keeps what it has, as when a volume is lost."""
    models, refused = dict(current), []
    planned: dict[str, ServedModel] = {}
    for name, versions in entries.items():
        own = policy.for_model(name)
        try:
            new, causes = _deploy(versions, own, shelf, strict=strict)
        except PolicyError as error:
            if strict:
                raise
            new, causes = None, {own.version or own.follow or 0: str(error)}
        causes |= {e.version: shelf.failures[e] for e in versions if e in shelf.failures}
        refused += [Refusal(name=name, version=str(v), reason=why) for v, why in causes.items()]
        if new:
            old = current.get(name)
            models[name] = _replace_deployment(old, new, versions, causes) if old else new
            planned[name] = new.in_service
    for name, old in current.items():
        if models[name].in_service is not planned.get(name):
            models[name] = _under(policy.for_model(name), models[name], strict=strict)
            if not any(
                (r["name"], r["version"]) == (name, old.in_service.version) for r in refused
            ):
                refused.append(_describe_retained(old.in_service, planned.get(name)))
    return dict(sorted(models.items())), refused


def _describe_retained(serving: ServedModel, planned: ServedModel | None) -> Refusal:
    after_restart = f"serve version {planned.version} from disk" if planned else "drop the model"
    reason = (
        f"Files of {serving.name} were deleted or replaced, so version {serving.version} stays in "
        f"service from memory. A restart would {after_restart}. Restore the files, or set "
        "`version` in the policy."
    )
    return Refusal(name=serving.name, version=serving.version, reason=reason)


def _under(policy: ModelPolicy, kept: Deployment, *, strict: bool) -> Deployment:
    try:
        loaded = {v: (m, Rules(m.predictor, policy)) for v, (m, _) in kept.loaded.items()}
    except InputError as error:
        if strict:
            raise PolicyError(f"The policy does not suit {kept.in_service.name}: {error}") from None
        return kept
    return replace(kept, loaded=loaded)


def _replace_deployment(
    old: Deployment, new: Deployment, entries: list[Entry], refused: Container[int]
) -> Deployment:
    """Return `new`, but with the version of `old` in service if lost or damaged files alone would
    bring in an older or a breaking one."""
    pinned, first = new.selection
    serving, is_damaged = int(old.in_service.version), int(old.in_service.version) in refused
    if pinned or (first or 0) > serving or (new.selection != old.selection and not is_damaged):
        return new
    if new.in_service.metrics.key == old.superseded_key:
        return new
    new = replace(new, superseded_key=old.superseded_key)
    held = dict(new.held)
    if (version := int(new.in_service.version)) < serving:
        if old.bundle_keys.isdisjoint(new.bundle_keys) and not is_damaged:
            return new  # The whole model was replaced.
    else:
        after, before = (Interface.of(d.in_service.predictor.manifest) for d in (new, old))
        if not (cause := after.break_from(before)):
            return new
        # Deleting every older version is the documented way to promote a breaking one.
        if not is_damaged and not any((first or 0) <= e.version < serving for e in entries):
            return replace(new, superseded_key=old.in_service.metrics.key)
        held[version] = describe_break(version, serving, cause)
    loaded = new.loaded | {str(serving): old.loaded[str(serving)]}
    return replace(
        new,
        in_service=old.in_service,
        loaded=dict(sorted(loaded.items(), key=lambda item: -int(item[0]))),
        held={version: reason for version, reason in held.items() if version > serving},
    )


def _deploy(
    entries: list[Entry], policy: ModelPolicy, shelf: Shelf, *, strict: bool
) -> tuple[Deployment | None, dict[int, str]]:
    """Return the deployment, and the versions that cannot honour the policy.

    With `strict`, a policy that would push the version in service out raises PolicyError.
    """
    by_version = {entry.version: entry for entry in entries}
    interfaces = {e.version: found for e in entries if (found := shelf.interface(e))}
    # A version that cannot be loaded still says what its callers send.
    first = policy.follow or 0
    whole_line, held = succession({v: found for v, found in interfaces.items() if v >= first})
    unfit: dict[int, str] = {}
    while True:
        sound = [v for v in interfaces if v not in unfit and by_version[v] not in shelf.failures]
        for setting, named in (("version", policy.version), ("follow", policy.follow)):
            if (
                named
                and named not in sound
                and (setting == "version" or max(sound, default=0) < named)
            ):
                cause = unfit.get(named) or shelf.failures.get(by_version.get(named))  # type: ignore[arg-type]
                raise PolicyError(
                    f"The policy for {entries[0].name} has {setting} = {named}. "
                    f"{cause or 'There is no such version.'}"
                )
        line = [version for version in whole_line if version in sound]
        if not (serving := policy.version or (line[-1] if line else None)):
            return None, unfit | held
        # The one before is the rollback, and the newest two are there to be tried.
        before = max(
            (v for v in (line if serving in line[1:] else sound) if v < serving), default=serving
        )
        loaded = {}
        for version in sorted({serving, before, *sorted(sound)[-2:]}, reverse=True):
            if not (model := shelf.model(by_version[version])):
                break
            try:
                loaded[str(version)] = model, Rules(model.predictor, policy)
            except InputError as error:
                unfit[version] = f"The policy does not suit {model.name} version {version}: {error}"
                if strict and version == serving:
                    raise PolicyError(unfit[version]) from None
                break
        else:
            held = {v: why for v, why in held.items() if v > serving and str(v) in loaded}
            selection = policy.version, policy.follow
            keys = frozenset(filter(None, map(shelf.get_bundle_key, entries)))
            return Deployment(loaded[str(serving)][0], loaded, held, selection, keys), unfit

"""Finds the installed parts and turns a name into an instance."""

import difflib
import functools
import warnings
from collections.abc import Iterable, Mapping
from importlib import metadata
from typing import Any, TypeVar

import attrs
import pluggy

from kernelclust import protocols
from kernelclust.protocols import KernelclustWarning

GROUP = "kernelclust"
RUN_TIME = "run-time"

REQUIRED_MEMBERS = {
    "kernel": ("fit", "block", "diagonal", "definite", "takes"),
    "combiner": ("combine", "gradient", "homogeneous"),
    "solver": ("prepare", "tol"),
    "label_search": ("search",),
    "weighting": ("problem", "extend", "needs_degrees", "unit_rows"),
}

hookspec = pluggy.HookspecMarker(GROUP)
hookimpl = pluggy.HookimplMarker(GROUP)

PartClass = TypeVar("PartClass", bound=type)


class Hooks:
    """What a module in the `kernelclust` entry-point group may implement."""

    @hookspec
    def kernelclust_parts(self) -> Iterable[type]:
        """Return the part classes that this package provides."""
        return ()


@attrs.frozen
class Entry:
    """A registered part and the package that it came from."""

    cls: Any
    package: str


def missing_members(kind: str, candidate: Any) -> list[str]:
    """What a class or instance lacks to serve as a part of this kind."""
    fields = attrs.fields_dict(candidate) if isinstance(candidate, type) and attrs.has(candidate) else {}
    return [
        member
        for member in REQUIRED_MEMBERS[kind]
        if member not in fields
        and (
            not hasattr(candidate, member)
            or getattr(getattr(candidate, member), "__isabstractmethod__", False)
        )
    ]


def _check_class(cls: Any) -> None:
    label = getattr(cls, "__qualname__", repr(cls))
    if not isinstance(cls, type) or not attrs.has(cls):
        raise ValueError(f"{label} is not an attrs class; decorate the class with @attrs.define")
    candidate: Any = cls
    if getattr(cls, "kind", None) not in REQUIRED_MEMBERS:
        raise ValueError(f"{label} has no valid `kind`; subclass a protocol from kernelclust.protocols")
    if not isinstance(getattr(cls, "name", None), str):
        raise ValueError(f'{label} has no name; add `name = "..."` to the class, without an annotation')
    version = getattr(cls, "protocol_version", 1)
    if version != protocols.PROTOCOL_VERSION:
        raise ValueError(
            f"{protocols.describe(cls)} was written for protocol version {version}, "
            f"but this kernelclust has version {protocols.PROTOCOL_VERSION}"
        )
    if missing := missing_members(candidate.kind, cls):
        raise ValueError(f"{protocols.describe(cls)} ({label}) lacks {', '.join(missing)}")


class Registry:
    """Parts by kind and name, with a record of whatever could not be loaded."""

    def __init__(self, entry_points: Iterable[Any] = ()) -> None:
        self.entries: dict[str, dict[str, Entry]] = {kind: {} for kind in REQUIRED_MEMBERS}
        self.problems: list[str] = []
        self.manager = pluggy.PluginManager(GROUP)
        self.manager.add_hookspecs(Hooks)
        # pluggy's own loader stops at the first failure and skips clashes in silence. Ours go first,
        # so that no plugin can take a name that a default relies on.
        for point in sorted(entry_points, key=lambda p: (p.dist.name != GROUP, p.dist.name, p.name)):
            self._load(point)

    def _load(self, point: Any) -> None:
        package = point.dist.name
        plugin_name = f"{package}:{point.name}"
        try:
            plugin = point.load()
            self.manager.register(plugin, plugin_name)
            self.manager.check_pending()
            if not self.manager.get_hookcallers(plugin):
                raise ValueError("it has no function marked with @kernelclust.hookimpl")
            others = self.manager.get_plugins() - {plugin}
            provided = self.manager.subset_hook_caller("kernelclust_parts", others)()
            classes = [cls for group in provided for cls in group]
        except (Exception, SystemExit) as error:
            if self.manager.has_plugin(plugin_name):
                self.manager.unregister(name=plugin_name)
            self.problems.append(f"plugin {plugin_name} failed to load: {type(error).__name__}: {error}")
            return
        for cls in classes:
            try:
                self.add(cls, package)
            except ValueError as error:
                self.problems.append(f"package {package}: {error}")

    def add(self, cls: Any, package: str) -> None:
        """Register a class. If its name is taken it goes under `package:name`, and the clash is raised."""
        _check_class(cls)
        entries = self.entries[cls.kind]
        clashes = []
        for name in (cls.name, *getattr(cls, "aliases", ())):
            held = entries.get(name)
            # Running a notebook cell again redefines a class; that is no clash.
            if held and not (held.package == package and held.cls.__qualname__ == cls.__qualname__):
                clashes.append(
                    f"the {cls.kind} name {name!r} is claimed by both {held.package} and {package}; "
                    f"it stays with {held.package}, and the other is available as '{package}:{name}'"
                )
                name = f"{package}:{name}"
            entries[name] = Entry(cls, package)
        if clashes:
            raise ValueError("; ".join(clashes))

    def of_kind(self, kind: str) -> dict[str, Entry]:
        if kind not in self.entries:
            raise ValueError(unknown_name("kind of part", kind, self.entries))
        return self.entries[kind]

    def find(self, kind: str, name: str) -> Entry:
        entries = self.of_kind(kind)
        package, _, bare = name.rpartition(":")
        if name in entries:
            return entries[name]
        if bare in entries and entries[bare].package == package:
            return entries[bare]
        raise ValueError(" ".join([unknown_name(kind, name, entries), *self.problems]))

    def identify(self, instance: Any) -> tuple[str, Entry] | None:
        """The name under which an instance's class is registered, if it is."""
        entries = self.entries.get(getattr(instance, "kind", ""), {})
        return next(((name, entry) for name, entry in entries.items() if entry.cls is type(instance)), None)


def unknown_name(what: str, name: Any, known: Iterable[str]) -> str:
    known = sorted(known)
    nearest = difflib.get_close_matches(str(name).lower(), known, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"unknown {what} {name!r}.{hint} Known: {', '.join(known) or 'none'}."


@functools.cache
def installed() -> Registry:
    """The registry of this process, loaded on first use."""
    registry = Registry(metadata.entry_points(group=GROUP))
    for problem in registry.problems:
        warnings.warn(problem, KernelclustWarning, stacklevel=2)
    return registry


def available(kind: str) -> list[str]:
    """The names of the parts of one kind: kernel, combiner, solver, label_search or weighting."""
    return sorted(installed().of_kind(kind))


def register(cls: PartClass) -> PartClass:
    """Make a part class available by name in this process. Works as a decorator."""
    installed().add(cls, RUN_TIME)
    return cls


def part(kind: str, name: str, /, **parameters: Any) -> Any:
    """An instance of the part with this name: `part("kernel", "rbf", sigma=2.0)`."""
    cls = installed().find(kind, name).cls
    known = [field.alias for field in attrs.fields(cls) if field.init]
    for parameter in parameters.keys() - known:
        raise ValueError(f"{protocols.describe(cls)}: {unknown_name('parameter', parameter, known)}")
    try:
        return cls(**parameters)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{protocols.describe(cls)} with {parameters}: {error.args[0]}") from None


def resolve(kind: str, spec: Any) -> Any:
    """An instance from a name, a dict of `name` and parameters, or an instance."""
    if isinstance(spec, str):
        return part(kind, spec)
    if isinstance(spec, Mapping):
        if not isinstance(spec.get("name"), str):
            raise ValueError(f"a {kind} given as a dict needs a 'name'; got {dict(spec)}")
        return part(kind, spec["name"], **{key: value for key, value in spec.items() if key != "name"})
    if isinstance(spec, type):
        raise ValueError(f"the {kind} {spec.__name__} is a class; pass an instance, {spec.__name__}()")
    if missing := missing_members(kind, spec):
        raise ValueError(f"{spec!r} is not a {kind}: it lacks {', '.join(missing)}")
    return spec


def parameters_of(instance: Any) -> dict[str, Any]:
    """The arguments that would build this part again."""
    fields = attrs.fields(type(instance)) if attrs.has(type(instance)) else ()
    return {field.alias: getattr(instance, field.name) for field in fields if field.init}

"""Finds the installed parts and turns a name into an instance."""

import difflib
import inspect
import threading
import warnings
from collections.abc import Iterable, Mapping
from importlib import metadata
from typing import Any, TypeVar

import attrs
import pluggy

from kernelclust import protocols
from kernelclust.protocols import KernelclustWarning, describe

GROUP = "kernelclust"
RUN_TIME = "run-time"

PROTOCOLS: dict[str, Any] = {
    "kernel": protocols.BasisKernel,
    "combiner": protocols.KernelCombiner,
    "solver": protocols.DualSolver,
    "label_search": protocols.LabelSearch,
    "weighting": protocols.SpectralWeighting,
    "preparation": protocols.ViewPreparation,
    "method": protocols.Method,
    "member": protocols.EnsembleMember,
    "reader": protocols.FileReader,
}
REQUIRED_MEMBERS = {
    "kernel": ("fit", "block", "diagonal", "definite", "takes"),
    "combiner": ("combine", "gradient", "homogeneous"),
    "solver": ("prepare", "tol"),
    "label_search": ("search",),
    "weighting": ("problem", "extend", "needs_degrees", "unit_rows"),
    "preparation": ("suitability", "fit", "transform", "relative"),
    "method": ("fit", "needs"),
    "member": ("partition",),
    "reader": ("read", "suffixes"),
}
_INPUTS = ("scaled", "raw", "objects", "kernel")

hookspec = pluggy.HookspecMarker(GROUP)
hookimpl = pluggy.HookimplMarker(GROUP)

PartClass = TypeVar("PartClass", bound=type)


class Hooks:
    """What a module in the `kernelclust` entry-point group may implement."""

    @hookspec
    def kernelclust_parts(self) -> Iterable[type]:
        """Return the part classes that this package provides."""
        return ()

    @hookspec
    def kernelclust_candidates(self, n_samples: int, n_clusters: int) -> Iterable[Mapping[str, Any]]:
        """Return further members for AutoCluster's ensemble, as its parameter `candidates` takes them."""
        return ()


@attrs.frozen
class Entry:
    """A registered part and the package that it came from."""

    cls: Any
    package: str
    version: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return self.cls.name, *getattr(self.cls, "aliases", ())


@attrs.frozen
class Listing:
    """What `kernelclust plugins` shows of a part."""

    kind: str
    name: str
    aliases: tuple[str, ...]
    package: str
    version: str
    parameters: dict[str, Any]
    """Each parameter's default, or `...` if it has none."""
    summary: str


def _check_members(kind: str, candidate: Any) -> None:
    """Hold a class or an instance to the protocol of this kind."""
    version = getattr(candidate, "protocol_version", 1)
    if version != protocols.PROTOCOL_VERSION:
        raise ValueError(
            f"was written for protocol version {version}, "
            f"but this kernelclust has version {protocols.PROTOCOL_VERSION}"
        )
    fields = attrs.fields_dict(candidate) if isinstance(candidate, type) and attrs.has(candidate) else {}
    members = {name: getattr(candidate, name, None) for name in REQUIRED_MEMBERS[kind] if name not in fields}
    if missing := [n for n, m in members.items() if m is None or getattr(m, "__isabstractmethod__", False)]:
        raise ValueError(f"lacks {', '.join(missing)}")
    takes = members.get("takes", _INPUTS[0])
    if not isinstance(takes, property) and takes not in _INPUTS:
        raise ValueError(f"has takes = {takes!r}; it must be one of {', '.join(_INPUTS)}")


def _check_signatures(cls: Any) -> None:
    for name in REQUIRED_MEMBERS[cls.kind]:
        wanted, given = getattr(PROTOCOLS[cls.kind], name, None), inspect.getattr_static(cls, name, None)
        if inspect.isfunction(wanted) and inspect.isfunction(given):
            arguments = list(inspect.signature(wanted).parameters)
            try:
                inspect.signature(given).bind(*arguments)
            except TypeError:
                own = ", ".join(inspect.signature(given).parameters)
                raise ValueError(f"has {name}({own}), but needs {name}({', '.join(arguments)})") from None


def check_class(cls: Any) -> None:
    """Raise a ValueError that says why this class cannot be registered, if it cannot."""
    label = getattr(cls, "__qualname__", repr(cls))
    if not isinstance(cls, type):
        raise ValueError(f"{label} is not a class; give the class of a part, not an instance")
    # An undecorated subclass inherits its parent's fields, and would lose any of its own in silence.
    if not attrs.has(cls) or ("__attrs_attrs__" not in vars(cls) and inspect.get_annotations(cls)):
        raise ValueError(f"{label} is not an attrs class; decorate the class with @attrs.define")
    candidate: Any = cls
    if getattr(cls, "kind", None) not in list(PROTOCOLS):
        raise ValueError(f"{label} has no valid `kind`; subclass a protocol from kernelclust.protocols")
    if not isinstance(getattr(cls, "name", None), str):
        raise ValueError(f'{label} has no name; add `name = "..."` to the class, without an annotation')
    try:
        aliases = getattr(cls, "aliases", ())
        if not isinstance(aliases, tuple | list):
            raise ValueError(f"has aliases = {aliases!r}; it must be a tuple of names")
        for name in (candidate.name, *aliases):
            if not isinstance(name, str) or not name or ":" in name:
                raise ValueError(f"cannot be called {name!r}; a name is a non-empty string with no colon")
        _check_members(candidate.kind, cls)
        _check_signatures(cls)
    except ValueError as error:
        raise ValueError(f"{describe(cls)} ({label}) {error}") from None


def _metadata(point: Any) -> Any:
    """Empty after an interrupted uninstall, for which newer versions of importlib.metadata raise."""
    try:
        return point.dist.metadata or {}
    except FileNotFoundError:
        return {}


def _package(point: Any) -> str:
    return _metadata(point).get("Name") or point.name


class Registry:
    """Parts by kind and name, with a record of whatever could not be loaded."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.faults: list[tuple[str, str]] = []
        """The package at fault, and what is wrong."""
        self.manager = pluggy.PluginManager(GROUP)
        self.manager.add_hookspecs(Hooks)

    @property
    def problems(self) -> list[str]:
        return [message for _, message in self.faults]

    def load(self, entry_points: Iterable[Any]) -> None:
        # pluggy's own loader stops at the first failure and skips clashes in silence. Ours go first,
        # so that a plugin can build on them while it is imported.
        for point in sorted(entry_points, key=lambda p: (_package(p) != GROUP, _package(p), p.name)):
            package = _package(point)
            for cls in self._classes_of(point):
                try:
                    self.add(Entry(cls, package, _metadata(point).get("Version", "")))
                except ValueError as error:
                    self.faults.append((package, f"package {package}: {error}"))

    def _classes_of(self, point: Any) -> list[Any]:
        label = f"{_package(point)}:{point.name}"
        try:
            plugin = point.load()
            self.manager.register(plugin, label)
            self.manager.check_pending()
            if not self.manager.get_hookcallers(plugin):
                raise ValueError("it has no function marked with @kernelclust.hookimpl")
            return self._call(plugin, "kernelclust_parts")
        except (Exception, SystemExit) as error:
            if self.manager.has_plugin(label):
                self.manager.unregister(name=label)
            message = f"plugin {label} failed to load: {type(error).__name__}: {error}"
            self.faults.append((_package(point), message))
            return []

    def _call(self, plugin: Any, hook: str, **arguments: Any) -> list[Any]:
        """One plugin's answer, so that a failure can be pinned on it."""
        answers = self.manager.subset_hook_caller(hook, self.manager.get_plugins() - {plugin})(**arguments)
        for answer in answers:
            if isinstance(answer, str | Mapping) or not isinstance(answer, Iterable):
                raise TypeError(f"{hook} must return a list, not {answer!r}")
        return [item for answer in answers for item in answer]

    def candidates(self, **arguments: Any) -> list[tuple[str, Any]]:
        """Each candidate on offer, after its package. A plugin that fails is named and passed over."""
        offers = []
        for hook in self.manager.hook.kernelclust_candidates.get_hookimpls():
            try:
                offered = self._call(hook.plugin, "kernelclust_candidates", **arguments)
            except Exception as error:
                message = f"plugin {hook.plugin_name} failed to offer candidates: {error!r}"
                warnings.warn(message, KernelclustWarning, stacklevel=2)
            else:
                offers += [(hook.plugin_name.partition(":")[0], candidate) for candidate in offered]
        return offers

    def add(self, entry: Entry) -> None:
        """Register a part. A clash is raised, but leaves an installed part reachable as `package:name`."""
        cls, package = entry.cls, entry.package
        check_class(cls)
        if any(held.cls is cls and held.package != RUN_TIME for held in self.entries):
            return
        # Running a notebook cell again redefines a class; that is no clash.
        kept = [
            held
            for held in self.entries
            if (held.package, held.cls.kind, held.cls.__qualname__, held.cls.name)
            != (RUN_TIME, cls.kind, cls.__qualname__, cls.name)
        ]
        rivals = [(n, e) for n in entry.names for e in kept if e.cls.kind == cls.kind and n in e.names]
        refused = any(package in (RUN_TIME, held.package) for _, held in rivals)
        if not refused:
            self.entries = [*kept, entry]
        if rivals:
            raise ValueError("; ".join(_clash(name, held, entry, refused) for name, held in rivals))

    def of_kind(self, kind: str) -> dict[str, Entry]:
        """By the shortest names that are unambiguous. Built-in parts always keep theirs."""
        if kind not in list(PROTOCOLS):
            raise ValueError(unknown_name("kind of part", kind, PROTOCOLS))
        claims = [(name, entry) for entry in self.entries if entry.cls.kind == kind for name in entry.names]
        names = [name for name, _ in claims]
        return {
            name if entry.package == GROUP or names.count(name) == 1 else f"{entry.package}:{name}": entry
            for name, entry in claims
        }

    def find(self, kind: str, name: str) -> Entry:
        """The part called `name` or `package:name`."""
        entries = self.of_kind(kind)
        if isinstance(name, str) and name in entries:
            return entries[name]
        *packages, bare = str(name).split(":")
        holders = {entry.package: entry for entry in entries.values() if bare in entry.names}
        if not packages and holders:
            choices = " or ".join(f"'{package}:{bare}'" for package in holders)
            raise ValueError(f"the {kind} name {bare!r} is claimed by several packages; say {choices}")
        if packages and packages[0] in holders:
            return holders[packages[0]]
        if packages == [RUN_TIME]:
            cause = f"the {kind} {bare!r} was registered at run time; call kernelclust.register on it again."
        elif packages and all(entry.package != packages[0] for entry in self.entries):
            cause = f"the {kind} {bare!r} needs the plugin {packages[0]}, which is not installed."
        else:
            cause = unknown_name(kind, name, entries)
        raise ValueError(" ".join([cause, *(f"Note that {problem}." for problem in self.problems)]))

    def identify(self, instance: Any) -> tuple[str, Entry] | None:
        """The name under which an instance's class is registered, if it is."""
        kind = getattr(instance, "kind", None)
        entries = self.of_kind(kind) if isinstance(kind, str) and kind in PROTOCOLS else {}
        return next(((name, entry) for name, entry in entries.items() if entry.cls is type(instance)), None)


def _clash(name: str, held: Entry, new: Entry, refused: bool) -> str:
    if refused:
        outcome = f"give {new.cls.__qualname__} another name"
    elif held.package == GROUP:
        outcome = f"it stays with {GROUP}, and the other is available as '{new.package}:{name}'"
    else:
        outcome = f"choose one as '{held.package}:{name}' or '{new.package}:{name}'"
    return f"the {new.cls.kind} name {name!r} is claimed by both {held.package} and {new.package}; {outcome}"


def unknown_name(what: str, name: Any, known: Iterable[str]) -> str:
    known = sorted(known)
    nearest = difflib.get_close_matches(str(name).lower(), known, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"unknown {what} {name!r}.{hint} Known: {', '.join(known) or 'none'}."


_lock = threading.RLock()
_current: Registry | None = None


def installed() -> Registry:
    """The registry of this process, loaded on first use."""
    global _current
    with _lock:
        if _current is None:
            _current = Registry()  # before loading, as a plugin may ask for it while it is imported
            try:
                _current.load(metadata.entry_points(group=GROUP))
            except BaseException:  # an interrupt must not leave half the parts
                _current = None
                raise
            for problem in _current.problems:
                warnings.warn(problem, KernelclustWarning, stacklevel=2)
        return _current


def available(kind: str) -> list[str]:
    """Return the names of the installed parts of one kind.

    The kinds are kernel, combiner, solver, label_search, weighting, preparation, method, member and reader.
    """
    return sorted(installed().of_kind(kind))


def _default(field: Any) -> Any:
    factory: Any = attrs.Factory
    if isinstance(field.default, factory):
        return ... if field.default.takes_self else field.default.factory()
    return ... if field.default is attrs.NOTHING else field.default


def listing() -> list[Listing]:
    """Every part once, by kind and then by name."""
    return [
        Listing(
            kind,
            name,
            entry.names[1:],
            entry.package,
            entry.version,
            {field.alias: _default(field) for field in attrs.fields(entry.cls) if field.init},
            " ".join(inspect.cleandoc(entry.cls.__doc__ or "").partition("\n\n")[0].split()),
        )
        for kind in PROTOCOLS
        for name, entry in sorted(installed().of_kind(kind).items())
        if name.rpartition(":")[2] == entry.cls.name
    ]


def register(cls: PartClass) -> PartClass:
    """Make a part class available by name in this process. Works as a decorator."""
    with _lock:
        installed().add(Entry(cls, RUN_TIME))
    return cls


def part(kind: str, name: str, /, **parameters: Any) -> Any:
    """An instance of the part with this name: `part("kernel", "rbf", sigma=2.0)`."""
    cls = installed().find(kind, name).cls
    known = [field.alias for field in attrs.fields(cls) if field.init]
    if unknown := [parameter for parameter in parameters if parameter not in known]:
        raise ValueError(f"{describe(cls)}: {unknown_name('parameter', unknown[0], known)}")
    try:
        return cls(**parameters)
    except (TypeError, ValueError) as error:
        # attrs' own validators put the message first, and the field and the value after it.
        raise ValueError(f"{describe(cls)} with {parameters}: {(*error.args, error)[0]}") from None


def resolve(kind: str, spec: Any) -> Any:
    """An instance from a name, a dict of `name` and parameters, or an instance."""
    if isinstance(spec, str):
        return part(kind, spec)
    if isinstance(spec, Mapping):
        if not isinstance(spec.get("name"), str):
            raise ValueError(f"a {kind} given as a dict needs a 'name'; got {dict(spec)}")
        return part(kind, spec["name"], **{str(key): value for key, value in spec.items() if key != "name"})
    if isinstance(spec, type):
        raise ValueError(f"the {kind} {spec.__name__} is a class; pass an instance, {spec.__name__}()")
    try:
        _check_members(kind, spec)
    except ValueError as error:
        raise ValueError(f"{spec!r} is not a {kind}: it {error}") from None
    return spec


def parameters_of(instance: Any) -> dict[str, Any]:
    """The arguments that would build this part again."""
    fields = attrs.fields(type(instance)) if attrs.has(type(instance)) else ()
    return {field.alias: getattr(instance, field.name) for field in fields if field.init}


def is_group(spec: Any) -> bool:
    """Is this a list of parts, or a dict from view name to parts, rather than one part?"""
    return isinstance(spec, list | tuple) or (isinstance(spec, Mapping) and "name" not in spec)


def as_spec(instance: Any) -> Any:
    """Return a part as a dict of its name and parameters, or as it is if it is not registered."""
    found = installed().identify(instance)
    return instance if found is None else {"name": found[0], **parameters_of(instance)}

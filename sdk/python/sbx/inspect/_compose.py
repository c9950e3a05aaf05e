"""What the keys of a compose file mean for a sandbox. A key that is not named here is refused."""

import ipaddress
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..types import VolumeMount
from ._compose_file import Value, Variables, read_env_file
from ._plan import Build, HealthCheck, Plan

LEAST_MEMORY_MIB = 128
HONOURED_KEYS = {
    *("image", "build", "pull_policy", "platform", "runtime", "security_opt", "read_only"),
    *("command", "entrypoint", "healthcheck", "environment", "env_file", "user", "working_dir"),
    *("cpus", "mem_limit", "deploy", "network_mode", "networks", "extra_hosts", "volumes"),
    "restart",
}
# A guest meets these already: its PID 1 reaps orphans, its root has every right, its memory is
# reserved, and it has no swap. The others concern only Docker's own bookkeeping.
NEEDLESS_KEYS = {
    *("init", "privileged", "cap_add", "mem_reservation", "memswap_limit", "expose"),
    *("tty", "stdin_open", "stop_grace_period", "stop_signal", "labels", "logging"),
    "container_name",
}
# None of these restricts the code, so a task can do without them.
WARNINGS = {
    "ports": "is ignored. No port of the host leads into a sample's sandbox.",
    "shm_size": "is ignored. /dev/shm may use 30% of the sandbox's memory.",
}
PLATFORMS: dict[str, str | None] = {
    "linux": None,
    **dict.fromkeys(("linux/amd64", "linux/x86_64"), "amd64"),
    **dict.fromkeys(("linux/arm64", "linux/arm64/v8", "linux/aarch64"), "arm64"),
}
AS_A_USER = "Root has every right in its own VM, so run the service as a `user` in its place."
ADVICE = {
    "cap_drop": AS_A_USER,
    "depends_on": "A sandbox is one service.",
    "devices": "A sandbox has none of the host's devices.",
    "dns": "To limit the names that a sandbox reaches, use x-sbx.allow.",
    "gpus": "A sandbox has no GPU.",
    "hostname": "Each sample has a host name of its own.",
    "pids_limit": "The number of processes follows from mem_limit.",
    "tmpfs": "/dev/shm is in memory, and /tmp is new for each sample.",
}
OWN_KEYS = {"setup", "allow", "deny", "grants", "disk", "timeout", "build_allow", "copy_mounts"}


def check_structure(document: Any) -> None:
    """Makes the checks that need no variable."""
    _find_service(Value(document, "", None))


def plan_of_compose(document: Any, folder: Path, sample_variables: Mapping[str, str]) -> Plan:
    variables = Variables(folder, sample_variables)
    top = Value(document, "", variables)
    name, service, own = _find_service(top)
    plan = Plan(service=name)
    _check_runtime(service, plan)
    _read_image(service, own, folder, plan)
    _read_sizes(service, own, plan)
    _read_network(service, own, top["networks"], plan)
    _read_hosts(service["extra_hosts"], plan)
    _read_defaults(service, own, folder, plan)
    _read_commands(service, own, plan)
    for volume in service["volumes"].items():
        _read_volume(volume, own, top["volumes"], folder, plan)
    for variable in sorted(variables.unset):
        plan.warnings.append(f"the variable {variable} is not set, so it counts as empty.")
    return plan


def _find_service(top: Value) -> tuple[str, Value, Value]:
    """Gives the service's name, the service, and the section x-sbx."""
    services = top["services"].members()
    if not services:
        raise top["services"].refusal("there must be one service, and there is none")
    if len(services) > 1:
        raise top["services"].refusal(
            f"sbx runs one service, and this file has several: {', '.join(services)}. "
            "Start them all in one image, or use a provider that connects several services."
        )
    top.allow_only({"services", "networks", "volumes", "name", "version"})
    ((name, service),) = services.items()
    service.allow_only(HONOURED_KEYS | NEEDLESS_KEYS | WARNINGS.keys(), ADVICE)

    if top["x-sbx"] and service["x-sbx"]:
        raise top["x-sbx"].refusal("give it at the top or in the service, and not in both")
    own = service["x-sbx"] or top["x-sbx"]
    own.allow_only(OWN_KEYS, dict.fromkeys(own.members(), f"It has {', '.join(sorted(OWN_KEYS))}."))
    return name, service, own


def _check_runtime(service: Value, plan: Plan) -> None:
    if service["read_only"].flag():
        raise service["read_only"].refusal(f"sbx cannot honour this key. {AS_A_USER}")
    for option in service["security_opt"].items():
        if not re.fullmatch(r"\w+[=:](unconfined|disable)", option.text()):
            raise option.refusal(f"sbx cannot apply {option.text()}")
    platform = service["platform"].text("linux")
    if platform not in PLATFORMS:
        raise service["platform"].refusal("a sandbox is linux/amd64 or linux/arm64, as its host is")
    plan.architecture = PLATFORMS[platform]
    if not re.fullmatch(r"runc|crun|runsc|kata.*", service["runtime"].text("runc")):
        raise service["runtime"].refusal("a sandbox is a plain VM, with no GPU or other runtime")
    if service["restart"].text("no") not in ("no", "false"):
        plan.warnings.append("restart is ignored. A command that ends is not started again.")
    plan.warnings += [f"{key} {text}" for key, text in WARNINGS.items() if service[key]]


def _read_image(service: Value, own: Value, folder: Path, plan: Plan) -> None:
    if "build_allow" in own:
        plan.build_allow = own["build_allow"].texts()
    if service["build"].raw is not None:
        plan.build = _read_build(service["build"], folder, plan)
        return
    plan.image = service["image"].text("")
    if not plan.image:
        raise service.refusal("it needs an image or a build")
    is_local = service["x-local"].flag() or service["pull_policy"].text("") == "never"
    plan.may_pull = not is_local


def _read_build(value: Value, folder: Path, plan: Plan) -> Build:
    is_short = isinstance(value.raw, str)
    place = value if is_short else value["context"]
    context = folder / place.text(".")
    if not context.is_dir():
        raise place.refusal(f"{context} is not a folder")
    build = Build(context=context, dockerfile=context / "Dockerfile")
    if is_short:
        return build

    value.allow_only(
        {"context", "dockerfile", "dockerfile_inline", "args", "target", "network"}
        | {"no_cache", "pull", "labels", "tags", "cache_from", "cache_to"}
    )
    inline = value["dockerfile_inline"].text("")
    build.dockerfile = inline or context / value["dockerfile"].text("Dockerfile")
    build.args = value["args"].assignments()
    build.target = value["target"].text("") or None
    # Only a build with no cache asks a registry whether a tag has moved.
    build.no_cache = value["no_cache"].flag() or value["pull"].flag()
    network = value["network"].text("default")
    if network not in ("default", "none"):
        raise value["network"].refusal("a build has no network, or one of its own")
    if network == "none":
        plan.build_allow = []
    return build


def _read_sizes(service: Value, own: Value, plan: Plan) -> None:
    service["deploy"].allow_only({"resources"})
    resources = service["deploy"]["resources"]
    resources.allow_only({"limits", "reservations"})
    for section in ("limits", "reservations"):
        resources[section].allow_only({"cpus", "memory"}, ADVICE)

    # To Docker, a limit of 0 is no limit.
    limits = resources["limits"]
    cpus = [each.number() for each in (service["cpus"], limits["cpus"]) if each]
    if any(cpus):
        plan.options["vcpus"] = min(filter(None, cpus))
    sizes = [each for each in (service["mem_limit"], limits["memory"]) if each.text("0") != "0"]
    for size in sizes:
        if size.mebibytes() < LEAST_MEMORY_MIB:
            raise size.refusal(f"a sandbox has at least {LEAST_MEMORY_MIB}m")
    if sizes:
        plan.options["memory_mib"] = min(size.mebibytes() for size in sizes)
    if own["disk"]:
        plan.options["disk_mib"] = own["disk"].mebibytes()


def _read_network(service: Value, own: Value, declared: Value, plan: Plan) -> None:
    mode = service["network_mode"]
    if "network_mode" in service and mode.text("") not in ("none", "bridge", "default"):
        raise mode.refusal("it must be none or bridge. A sandbox shares no network.")
    if mode and service["networks"]:
        raise mode.refusal("it cannot be used together with networks")
    is_closed = mode.text() == "none" if mode else _is_internal(service["networks"], declared)

    # A list whose items are all commented out has no value, and must not come to mean the internet.
    if "allow" not in own:
        plan.network = "none" if is_closed else "public" if mode else "public_if_allowed"
    elif own["allow"] and is_closed:
        raise own["allow"].refusal("the service has asked for no network")
    elif own["allow"]:
        plan.network = "listed"
        plan.options["allow"] = own["allow"].texts()
    if own["deny"] and plan.network != "none":
        plan.options["deny"] = own["deny"].texts()


def _is_internal(joined: Value, declared: Value) -> bool:
    """Whether none of the service's networks leads outside."""
    if isinstance(joined.raw, dict):
        for attachment in joined.members().values():
            attachment.allow_only(())
    names = list(joined.members()) if isinstance(joined.raw, dict) else joined.texts()
    for name in names:
        if name != "default" and name not in declared.members():
            raise joined.refusal(f"the network {name} is not declared")
    networks = [declared[name] for name in names or ["default"]]
    for network in networks:
        network.allow_only({"internal", "driver", "labels"})
        if network["driver"].text("bridge") != "bridge":
            raise network["driver"].refusal("it must be bridge")
    return all(network["internal"].flag() for network in networks)


def _read_hosts(value: Value, plan: Plan) -> None:
    entries = value.assignments().items() if isinstance(value.raw, dict) else None
    for entry in value.texts() if entries is None else map("=".join, entries):
        name, _, address = entry.partition("=" if "=" in entry else ":")
        try:
            parsed = ipaddress.ip_address(address.strip("[]"))
        except ValueError:
            raise value.refusal(f"{entry!r} has no IP address") from None
        if not re.fullmatch(r"[\w.-]+", name) or "%" in address:
            raise value.refusal(f"{entry!r} is not NAME=ADDRESS")
        plan.hosts.append(f"{parsed} {name}")


def _read_defaults(service: Value, own: Value, folder: Path, plan: Plan) -> None:
    environment: dict[str, str] = {}
    for item in service["env_file"].items():
        is_long = isinstance(item.raw, dict)
        if is_long:
            item.allow_only({"path", "required"})
        path = folder / (item["path"] if is_long else item).text()
        if not path.is_file() and (not is_long or item["required"].flag(True)):
            raise item.refusal(f"there is no file {path}")
        environment |= read_env_file(path)
    environment |= service["environment"].assignments()
    if environment:
        plan.options["env"] = environment

    user, _, group = service["user"].text("").partition(":")
    if user:
        plan.options["user"] = user
    plan.group = group or None
    plan.working_dir = service["working_dir"].text("") or None
    if plan.working_dir and not plan.working_dir.startswith("/"):
        raise service["working_dir"].refusal("it must be an absolute path")
    if own["timeout"]:
        plan.options["timeout_seconds"] = own["timeout"].seconds()
    if own["grants"]:
        plan.options["grants"] = own["grants"].texts()


def _read_commands(service: Value, own: Value, plan: Plan) -> None:
    plan.setup = own["setup"].texts()
    plan.entrypoint = None if service["entrypoint"].raw is None else service["entrypoint"].words()
    if plan.entrypoint == [""]:
        plan.entrypoint = []
    plan.command = None if service["command"].raw is None else service["command"].words()
    plan.health_check = _read_health_check(service["healthcheck"])


def _read_health_check(value: Value) -> HealthCheck | None:
    value.allow_only(
        {"test", "disable", "interval", "timeout", "retries", "start_period", "start_interval"}
    )
    if not value or value["disable"].flag():
        return None
    test = value["test"]
    words = test.texts() if isinstance(test.raw, list) else ["CMD-SHELL", *test.texts()]
    if words[:1] == ["NONE"]:
        return None
    if len(words) < 2 or words[0] not in ("CMD", "CMD-SHELL"):
        raise test.refusal("it must be a shell command, or a list that starts with CMD")

    # These defaults are Docker's, which also takes a 0 for the default.
    retries = int(value["retries"].number("0")) or 3
    interval = value["interval"].seconds("0") or 30
    return HealthCheck(
        command=words[1:] if words[0] == "CMD" else ["/bin/sh", "-c", " ".join(words[1:])],
        timeout_seconds=value["timeout"].seconds("0") or 30,
        retries=retries,
        patience_seconds=value["start_period"].seconds("0") + retries * interval,
    )


def _read_volume(volume: Value, own: Value, declared: Value, folder: Path, plan: Plan) -> None:
    if isinstance(volume.raw, dict):
        volume.allow_only({"type", "source", "target", "read_only", "consistency"})
        kind = volume["type"].text()
        source, target = volume["source"].text(""), volume["target"].text()
        is_read_only = volume["read_only"].flag()
    else:
        parts = volume.text().split(":")
        source, target = parts[:2] if len(parts) > 1 else ("", parts[0])
        kind = "bind" if source.startswith((".", "/", "~")) else "volume"
        is_read_only = "ro" in ",".join(parts[2:]).split(",")
    if not target.startswith("/"):
        raise volume.refusal(f"{target!r} is not an absolute path")

    if kind == "volume" and declared[source]["external"].flag():
        _read_external_volume(volume, source, declared[source], target, is_read_only, plan)
    elif kind == "volume" and not is_read_only:
        declared[source].allow_only({"labels", "external"})
        plan.folders.append(target)
    elif kind == "volume":
        raise volume.refusal(
            f"the read-only mount at {target} would be empty. To mount one of your key's volumes, "
            "declare it as external."
        )
    elif kind != "bind":
        raise volume.refusal(f"sbx cannot honour the mount at {target}")
    elif not own["copy_mounts"].flag():
        raise volume.refusal(
            f"a sandbox cannot mount {source}. To give it a copy, which root in the sandbox can "
            "change and from which nothing comes back, set x-sbx.copy_mounts to true."
        )
    else:
        path = folder / Path(source).expanduser()
        if not (path.is_file() or path.is_dir()):
            raise volume.refusal(f"{path} is not a file or a folder")
        plan.copies.append((path, target))


def _read_external_volume(
    volume: Value, source: str, declaration: Value, target: str, is_read_only: bool, plan: Plan
) -> None:
    declaration.allow_only({"external", "name"})
    if not is_read_only:
        raise volume.refusal(
            f"samples run at the same time, and only one sandbox can write to the volume {source}. "
            "Mount it read-only."
        )
    name = declaration["name"].text(source)
    mounts = [
        *plan.options.get("volumes", ()),
        VolumeMount(volume=name, path=target, read_only=True),
    ]
    plan.options["volumes"] = mounts

"""Starts a sandbox for a plan, and brings it to the state in which a sample begins."""

import time
from collections.abc import Mapping
from contextlib import aclosing

import anyio

from .. import ApiError, AsyncExecution, AsyncSandbox, Result
from ..types import ExecutionOptions, Image, SandboxOptions
from ._commands import run_command
from ._plan import HealthCheck, Plan, SetupError
from ._run import Run

# Inspect expects a command to have no timeout unless it asks for one. A key allows this by default.
DEFAULT_TIMEOUT_SECONDS = 3600
# A container has no limit on its memory, so an image that was made for one gets more than usual.
CONTAINER_MEMORY_MIB = 1024
CHECK_SECONDS = 0.5
SHOWN_BYTES = 8192
# These only keep a container alive, which a sandbox does not need.
IDLE_COMMANDS = (["tail", "-f", "/dev/null"], ["sleep", "infinity"])
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# An execution ends with its first process, and its timeout then no longer applies to the others.
# So the service runs below a shell, which is killed once the service is ready.
IN_BACKGROUND = ["/bin/sh", "-c", '"$@" & echo; wait $!', "sh"]
MAKE_FOLDER = '[ -d "$1" ] || { mkdir -p -- "$1" && chown "$2" -- "$1"; }'


async def set_up(
    run: Run, plan: Plan, image: Image | None, labels: Mapping[str, object]
) -> tuple[AsyncSandbox, str]:
    """Gives the sandbox, and the folder in which its commands start."""
    box = await _start(run, plan, image, labels)
    try:
        await _check_architecture(box, plan.architecture)
        folder = await _prepare_files(box, plan)
        for script in plan.setup:
            result = await run_command(box, ["/bin/sh", "-ec", script], SHOWN_BYTES, cwd=folder)
            _require_success("x-sbx.setup", result)
        await _start_service(box, _service_command(plan, image), plan.health_check, folder)
    except BaseException:
        await run.stop(box)
        raise
    return box, folder


async def _start(
    run: Run, plan: Plan, image: Image | None, labels: Mapping[str, object]
) -> AsyncSandbox:
    options = plan.options.copy()
    defaults: SandboxOptions = {"timeout_seconds": DEFAULT_TIMEOUT_SECONDS}
    if image:
        options["image"] = image["id"]
        if image.get("own") and "memory_mib" not in image:
            defaults["memory_mib"] = CONTAINER_MEMORY_MIB
    if plan.network in ("public", "public_if_allowed"):
        options["network"] = "public"

    while True:
        try:
            return await run.start(defaults | options, labels)
        except ApiError as error:
            is_optional = plan.network == "public_if_allowed" and "network" in options
            if (error.code, error.param) == ("not_allowed", "network") and is_optional:
                run.warn_once(
                    "the sandboxes have no network, because the key was made without --allow "
                    "@public. If that is what you want, set network_mode to none."
                )
                del options["network"]
                options.pop("deny", None)
            elif error.code == "over_limit" and defaults:
                # The host lowers its own defaults to the ceilings, and refuses any other value.
                _drop_default(defaults, error.param)
            else:
                raise


def _drop_default(defaults: SandboxOptions, member: str | None) -> None:
    if member == "memory_mib" and "memory_mib" in defaults:
        del defaults["memory_mib"]
    elif "timeout_seconds" in defaults:
        del defaults["timeout_seconds"]
    else:
        del defaults["memory_mib"]


def _require_success(what: str, result: Result) -> str:
    """Gives the command's standard output."""
    if result.exit_code != 0:
        output = (result.stdout + result.stderr).strip()[-SHOWN_BYTES:]
        # The guest wrote this, and it goes to a terminal.
        shown = "".join(each if each.isprintable() or each in "\n\t" else "?" for each in output)
        raise SetupError(f"{what} failed: {result.message}\n{shown}".strip())
    return result.stdout.removesuffix("\n")


async def _shell(
    box: AsyncSandbox, what: str, script: str, *words: str, user: str | None = None
) -> str:
    command = ["/bin/sh", "-c", script, "sh", *words]
    options: ExecutionOptions = {"env": {"PATH": SYSTEM_PATH}}
    if user:
        options["user"] = user
    result = await run_command(box, command, SHOWN_BYTES, **options)
    return _require_success(what, result)


async def _check_architecture(box: AsyncSandbox, wanted: str | None) -> None:
    """Only a sandbox can tell, because the API's host need not be this machine."""
    if not wanted:
        return
    cpu = await _shell(box, "platform", "uname -m")
    actual = ARCHITECTURES.get(cpu, "unknown")
    if actual != wanted:
        raise SetupError(
            f"platform: the task is for linux/{wanted}, and the host is linux/{actual}"
        )


async def _prepare_files(box: AsyncSandbox, plan: Plan) -> str:
    if plan.group:
        actual = (await _shell(box, "user", "id -g; id -gn || true")).split()
        if plan.group not in actual:
            raise SetupError(f"user: a user has its own group, and that is not {plan.group}")
    for source, target in plan.copies:
        await box.upload(source, target, user="root")
    folders = [*plan.folders, *filter(None, [plan.working_dir])]
    if folders:
        owner = await _shell(box, "user", 'echo "$(id -u):$(id -g)"')
        for folder in folders:
            await _shell(box, f"making {folder}", MAKE_FOLDER, folder, owner, user="root")
    if plan.hosts:
        script = 'printf "%s\\n" "$@" >>/etc/hosts'
        await _shell(box, "extra_hosts", script, *plan.hosts, user="root")
    return plan.working_dir or await _shell(box, "the first command", "pwd")


def _service_command(plan: Plan, image: Image | None) -> list[str]:
    """Follows Docker: a command replaces the image's CMD, and an entrypoint replaces both."""
    if plan.entrypoint is not None:
        return plan.entrypoint + (plan.command or [])
    if plan.command is not None:
        return [*(image.get("entrypoint", ()) if image else ()), *plan.command]
    # An image with a start command has its server running already.
    if image is None or "start_command" in image:
        return []
    return list(image.get("command", ()))


async def _start_service(
    box: AsyncSandbox, command: list[str], check: HealthCheck | None, folder: str
) -> None:
    service = None
    if command and command not in IDLE_COMMANDS:
        service = await box.start([*IN_BACKGROUND, *command], cwd=folder)
        # Any output shows that the shell has started the command.
        async with aclosing(service.stream()) as chunks:
            await anext(chunks, None)
    if check:
        await _await_health(box, check, service, folder)
    elif service:
        await _pause(service)
    if service:
        await service.kill("KILL", whom="main")
        await service.wait()


async def _pause(service: AsyncExecution | None) -> None:
    """Waits for a moment, and raises if the service has failed by then."""
    await anyio.sleep(CHECK_SECONDS)
    if service and (await service.refresh())["outcome"]["status"] != "running":
        _require_success("the service's command", await service.wait())


async def _await_health(
    box: AsyncSandbox, check: HealthCheck, service: AsyncExecution | None, folder: str
) -> None:
    """Checks more often than Docker does, and gives up no sooner."""
    deadline = time.monotonic() + check.patience_seconds
    failures = 0
    while True:
        result = await run_command(
            box, check.command, SHOWN_BYTES, cwd=folder, timeout_seconds=check.timeout_seconds
        )
        if result.exit_code == 0:
            return
        failures += 1
        is_overdue = failures >= check.retries and time.monotonic() > deadline
        if is_overdue or result.status == "vanished":
            _require_success("the health check", result)
        await _pause(service)

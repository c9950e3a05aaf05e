"""Finds, pulls or builds the image that a plan names."""

import hashlib
import re
from pathlib import Path

from inspect_ai.util import display_type

from .. import ApiError, AsyncClient
from ..types import BuildOptions, Image
from ._plan import Build, Plan, SetupError
from ._run import Run

OWN_NAME = re.compile(r"inspect-[0-9a-f]{24}")
# A reference goes into a Dockerfile, where it must stay one word.
REFERENCE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/@-]{0,511}")
USES_CONTEXT = re.compile(r"^\s*(onbuild\s+)?(copy|add)\b|--mount", re.IGNORECASE | re.MULTILINE)
BUILDER_MEMORY_MIB = 1024


async def provide_image(run: Run, plan: Plan) -> Image | None:
    """Gives None for the host's default image."""
    if plan.build:
        return await _build(run, plan.build, plan)
    if plan.image is None:
        return None
    found = await _find(run.client, plan.image)
    if found:
        return found
    if not plan.may_pull:
        raise SetupError(f"neither the host nor your key's tenant has the image {plan.image}")
    if not REFERENCE.fullmatch(plan.image):
        raise SetupError(f"{plan.image!r} is neither a file nor the name of an image")
    try:
        return await _build(run, Build(context=Path("/"), dockerfile=f"FROM {plan.image}\n"), plan)
    except SetupError as error:
        message = f"the host has no image {plan.image}, and it could not be pulled: {error}"
        raise SetupError(message) from None


async def _find(client: AsyncClient, name: str) -> Image | None:
    """The tenant's own images hide the host's, as they do for the API."""
    name = name.removesuffix(":latest")
    listed = client.list_images()
    found = [each async for each in listed if name in (each["id"], *each.get("names", ()))]
    return max(found, key=lambda each: each.get("own", False), default=None)


def _order(build: Build, plan: Plan) -> tuple[Path | None, BuildOptions]:
    """Gives the context to send, and the options apart from the network."""
    options: BuildOptions = {"args": build.args, "no_cache": build.no_cache}
    if build.target:
        options["target"] = build.target
    if plan.options.get("memory_mib", 0) > BUILDER_MEMORY_MIB:
        options["memory_mib"] = plan.options["memory_mib"]

    file = build.dockerfile.resolve() if isinstance(build.dockerfile, Path) else None
    try:
        text = file.read_text(encoding="utf-8-sig") if file else str(build.dockerfile)
    except UnicodeError:
        raise SetupError(f"{file} is not UTF-8") from None
    # A task's folder also holds its logs and its keys, so it is sent only if a step can read it.
    context = build.context.resolve() if USES_CONTEXT.search(text) else None
    if file and context and file.is_relative_to(context):
        # By its path the host also finds the Dockerfile's own list of files to ignore.
        options["file"] = file.relative_to(context).as_posix()
    else:
        options["dockerfile"] = text
    return context, options


async def _build(run: Run, build: Build, plan: Plan) -> Image:
    # The name stays the same from run to run, so a later run finds the image and its cache.
    identity = (build.context.resolve(), build.dockerfile, build.args, build.target)
    name = f"inspect-{hashlib.sha256(repr(identity).encode()).hexdigest()[:24]}"
    context, options = _order(build, plan)
    if plan.build_allow is None:
        options["network"] = "public"
    elif plan.build_allow:
        options["allow"] = plan.build_allow
    on_log = None if display_type() == "none" else print

    async def attempt() -> Image:
        return await run.client.build_image(name, context, on_log=on_log, **options)

    lacks_network = False
    try:
        try:
            return await run.wait_for_room(attempt)
        except ApiError as error:
            if (error.code, error.param) != ("not_allowed", "network"):
                raise
        lacks_network = True
        del options["network"]
        return await run.wait_for_room(attempt)
    except ApiError as error:
        raise SetupError(_explain(error, lacks_network)) from None


def _explain(error: ApiError, lacks_network: bool) -> str:
    lines = [str(error)]
    if error.output:
        lines.append(error.output.rstrip())
    if error.code == "build_failed" and lacks_network:
        lines.append("The build had no network, because the key was made without --allow @public.")
    if error.code == "not_allowed":
        lines.append("A key for builds is made with: sbxctl key create --build --allow @public")
    if error.code == "quota":
        lines.append("`inspect sandbox cleanup sbx` removes the images of earlier runs.")
    return "\n".join(lines)


async def delete_images(client: AsyncClient) -> list[str]:
    """Removes the names that _build() gives, and with them the images that have no other."""
    names = [name async for each in client.list_images() for name in each.get("names", ())]
    names = [name for name in names if OWN_NAME.fullmatch(name)]
    for name in names:
        await client.delete_image(name)
    return names

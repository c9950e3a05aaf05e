"""Replaces the random state that a Python process shares with its copies in other clones.

It looks only at modules that the process has already imported. A module that is imported later
seeds itself from the kernel, which the agent has reseeded by then.

This runs in a signal handler inside the workload's own programs, so it imports as little as it can.
"""

import gc
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

AGENT_SOCKET = "/run/sbx/reseed.sock"
# The salt is new in each clone, and is the same for all processes of that clone.
SALT = "/run/sbx/salt"
SSL_CTRL_SET_TLSEXT_TICKET_KEYS = 59
TICKET_KEYS_SIZE = 80
OPENSSL_SEED_SIZE = 48

Renewal = Callable[..., None]


def _loaded_libraries(name: str) -> list[str]:
    """Returns the path of each loaded copy of a library. A wheel may bring its own copy."""
    paths = set()
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        for line in maps:
            if f"/{name}" not in line:
                continue
            path = line[line.find("/") :].rstrip("\n")
            if os.path.basename(path).startswith((f"{name}.so", f"{name}-")):
                paths.add(path)
    return sorted(paths)


def _reseed_openssl() -> None:
    """Each copy of OpenSSL has a generator of its own."""
    for path in _loaded_libraries("libcrypto"):
        import ctypes

        ctypes.CDLL(path).RAND_seed(os.urandom(OPENSSL_SEED_SIZE), OPENSSL_SEED_SIZE)


def _reset_uuid() -> None:
    """Makes uuid1() draw a new random node.

    libuuid keeps a node and a clock sequence that cannot be reset, so uuid must stop using it.
    """
    uuid = sys.modules.get("uuid")
    if uuid:
        vars(uuid).update(_node=None, _generate_time_safe=None, _GETTERS=[])


def _reseed_torch(seed: int | None = None) -> None:
    """A search would not find PyTorch's generators, which the garbage collector does not track."""
    generator = getattr(sys.modules.get("torch"), "default_generator", None)
    if generator is None:
        return
    if seed is None:
        generator.seed()
    else:
        generator.manual_seed(seed)


def _if_given(seed: int | None) -> tuple[int, ...]:
    """A program's own subclass of a generator may take no seed."""
    return () if seed is None else (seed,)


def _renew_random(generator: Any, seed: int | None = None) -> None:
    random = sys.modules["random"]
    if not isinstance(generator, random.SystemRandom):
        generator.seed(*_if_given(seed))


def _renew_bit_generator(generator: Any, seed: int | None = None) -> None:
    """A new state would not be enough, because spawned generators come from the seed sequence."""
    type(generator).__init__(generator, *_if_given(seed))


def _drop_spare_gaussian(random_state: Any) -> None:
    """RandomState draws normal values in pairs, and keeps the second for its next call."""
    state = random_state.get_state(legacy=False)
    random_state.set_state({**state, "has_gauss": 0})


def _renew_ticket_keys(context: Any) -> None:
    """Replaces the keys of TLS session tickets. The ssl module has no call for this."""
    import ctypes

    # In C, the first member after the object's header is the pointer to OpenSSL's context.
    pointer = ctypes.c_void_p.from_address(id(context) + object.__basicsize__)
    # If _ssl is built in, it has no file, and CDLL(None) looks in the program itself.
    library = ctypes.CDLL(getattr(sys.modules["_ssl"], "__file__", None))
    size = ctypes.c_long(TICKET_KEYS_SIZE)
    keys = os.urandom(TICKET_KEYS_SIZE)
    if not library.SSL_CTX_ctrl(pointer, SSL_CTRL_SET_TLSEXT_TICKET_KEYS, size, keys):
        raise OSError("OpenSSL refused new ticket keys")


def _renew_authkey(owner: Any) -> None:
    """Derives a new key from the old one and the salt.

    A random key would not do, because a manager and the processes that use it must still agree.
    """
    import hashlib

    key_type = sys.modules["multiprocessing.process"].AuthenticationString
    with open(SALT, "rb") as file:
        salt = file.read()
    for table in (vars(owner), vars(owner).get("_config", {})):
        for name in ("authkey", "_authkey"):
            if isinstance(table.get(name), key_type):
                table[name] = key_type(hashlib.blake2s(salt + table[name]).digest())


# Each row has a module, a class in it, and the function that renews an instance of that class.
RENEWALS: tuple[tuple[str, str, Renewal], ...] = (
    ("random", "Random", _renew_random),
    ("numpy.random", "BitGenerator", _renew_bit_generator),
    ("numpy.random", "RandomState", _drop_spare_gaussian),
    ("_ssl", "_SSLContext", _renew_ticket_keys),
    ("multiprocessing.process", "BaseProcess", _renew_authkey),
    ("multiprocessing.managers", "BaseManager", _renew_authkey),
    ("multiprocessing.managers", "BaseProxy", _renew_authkey),
    ("multiprocessing.managers", "Server", _renew_authkey),
)


def _renewals_by_class() -> dict[type, Renewal]:
    """Returns the rows of RENEWALS whose module has been imported."""
    renewals = {}
    for module, name, renew in RENEWALS:
        cls = getattr(sys.modules.get(module), name, None)
        if cls:
            renewals[cls] = renew
    return renewals


def find_stateful_objects() -> list[object]:
    """Returns the objects that have random state, except for those that gc.freeze() has hidden."""
    classes = tuple(_renewals_by_class())
    # isinstance() would read __class__, which can run a proxy object's own code.
    return [each for each in gc.get_objects() if issubclass(type(each), classes)]


def _find_all_stateful_objects() -> list[object]:
    if gc.get_freeze_count() == 0:
        return find_stateful_objects()
    gc.unfreeze()
    found = find_stateful_objects()
    gc.freeze()
    return found


def _renewal_of(instance: object, renewals: dict[type, Renewal]) -> Renewal:
    for cls, renew in renewals.items():
        if issubclass(type(instance), cls):
            return renew
    raise TypeError(f"cannot reseed a {type(instance).__name__}")


def reseed(objects: Iterable[object] | None = None) -> None:
    """Reseeds the libraries, and the given objects or else all objects that have random state.

    If an object fails, the others are still renewed, and the first failure is raised at the end.
    """
    _reseed_openssl()
    _reset_uuid()
    _reseed_torch()
    if objects is None:
        objects = _find_all_stateful_objects()

    renewals = _renewals_by_class()
    failures: list[Exception] = []
    for instance in objects:
        try:
            _renewal_of(instance, renewals)(instance)
        except Exception as failure:
            failures.append(failure)
    if failures:
        raise failures[0]


def seed_alike(objects: Iterable[object], seed: str) -> None:
    """Derives the state of Python's own generators from a seed that identical clones share."""
    number = int(seed, 36)
    renewals = _renewals_by_class()
    for index, instance in enumerate(objects):
        renew = _renewal_of(instance, renewals)
        if renew in (_renew_random, _renew_bit_generator):
            renew(instance, number << 32 | index)
    _reseed_torch(number % 2**63)


def run_and_report(work: Callable[[], None]) -> None:
    """Does the work, tells the agent whether it succeeded, and waits until the agent hangs up.

    The agent freezes this process before it hangs up. So this returns only once the whole workload
    has been thawed.
    """
    import _socket

    agent = _socket.socket(_socket.AF_UNIX)
    # The program may have set a default timeout for all sockets.
    agent.setblocking(True)
    try:
        try:
            work()
            verdict = b"+"
        except Exception:
            verdict = b"-"
        agent.connect(AGENT_SOCKET)
        agent.send(verdict)
        agent.recv(1)
    except OSError:
        pass  # The agent has stopped waiting, and has reported this process as not reseeded.
    finally:
        agent.close()

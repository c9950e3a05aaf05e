# What needs privilege.
layer_sources = files(
    'dangling-links.c',
    'host-namespace.c',
    'length-counter.c',
    'owned-folder.c',
    'pool-link.c',
    'port-listeners.c',
    'reader.c',
    'run-store.c',
    'shape.c',
    'snapshot-identity.c',
    'snapshot-store.c',
    'spec.c',
    'unit.c',
    'volume-loan.c',
)
layer_uses = [lib_state, lib_vmm, sodium]

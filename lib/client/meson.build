# The operations on sandboxes, each written once for all fronts.
layer_sources = files(
    'client-ask.c',
    'client-claim.c',
    'client-execution.c',
    'client-feature.c',
    'client-files.c',
    'client-fork.c',
    'client-launch.c',
    'client-link.c',
    'client-listen.c',
    'client-parallel.c',
    'client-query.c',
    'client-results.c',
    'client-rollback.c',
    'client-port.c',
    'client-snapshot.c',
    'client-storage.c',
    'client-wake.c',
    'client-watch.c',
    'client.c',
    'released-errno.c',
)
layer_uses = [lib_state]

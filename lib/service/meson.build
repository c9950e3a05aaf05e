# What the fronts that have tenants share, and the task store. service-request.h explains how a front uses it.
layer_sources = files(
    # The caller, and the limits that apply to it
    'caller.c',
    'idempotency.c',
    'key-stop.c',
    'named-lock.c',
    'preview-access.c',
    'rate-limit.c',
    'registry.c',
    'request-target.c',
    'resource.c',
    'rights.c',
    'service-processes.c',
    'service-download.c',
    'service-request.c',
    'service-upload.c',
    'service.c',
    'storage-quota.c',
    'usage-store.c',
    'tar-relay.c',
    'whole-upload.c',

    # The operations
    'service-aliases.c',
    'service-executions.c',
    'service-files.c',
    'service-host.c',
    'service-keys.c',
    'service-lookups.c',
    'service-previews.c',
    'service-sandboxes.c',
    'service-snapshots.c',
    'service-storage.c',
    'service-submit.c',
    'service-tasks.c',
    'service-usage.c',
    'service-workers.c',

    # Accepting connections
    'listener.c',
    'peer-stream.c',
    'peer.c',
    'seats.c',
    'tls-settings.c',

    # The task store
    'task-connection.c',
    'task-queue.c',
    'task-seal.c',
    'task-store.c',
    'task-workers.c',

    # Their tools
    'credential.c',
    'description.c',
    'order.c',
    'refusal.c',
    'spool.c',
    'sql-postgres.c',
    'sql-sqlite.c',
    'sql.c',
    'tar.c',
    'text-hash.c',
    'wording.c',
)
layer_uses = [lib_archive, lib_client, gnutls, pq, sodium, sqlite]

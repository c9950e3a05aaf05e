# The code that runs as root, beside main.c. It only opens descriptors and starts the children.
vm_root_sources = files('guest-quota.c', 'jail.c', 'receiver-spawn.c', 'root-setup.c')

# The code that runs once root has been given up. The fuzz target links it too.
supervisor = static_library(
    'sbx-supervisor',
    files(
        'agent-features.c',
        'agent-link.c',
        'blocking-work.c',
        'broker-tunnels.c',
        'channel-streams.c',
        'channel-table.c',
        'control-requests.c',
        'control-server.c',
        'execution-history.c',
        'execution-record.c',
        'execution-start.c',
        'execution-token.c',
        'exit-outcome.c',
        'expiry.c',
        'filter-log.c',
        'guest-console.c',
        'guest-identity.c',
        'guest-network.c',
        'guest-query.c',
        'guest-ports.c',
        'image-start.c',
        'input-request.c',
        'lifecycle.c',
        'lost-executions.c',
        'main-command.c',
        'output-log.c',
        'owning-client.c',
        'process-requests.c',
        'receiver.c',
        'refusals.c',
        'reporting.c',
        'salvage-relay.c',
        'sandbox-labels.c',
        'sandbox-spec.c',
        'save-parts.c',
        'save.c',
        'saved-state.c',
        'sleep.c',
        'shell-table.c',
        'status-line.c',
        'supervisor.c',
        'transfer.c',
        'usage-total.c',
        'update-request.c',
        'vmm-process.c',
        'workspace-upload.c',
        'writeback.c',
    ),
    dependencies: [lib_root, lib_client],
)
supervisor_parts = declare_dependency(link_with: supervisor, include_directories: include_directories('.'))

vm_dependencies = [supervisor_parts, lib_root, lib_client]
sbx_vm = executable('sbx-vm', 'main.c', vm_root_sources, dependencies: vm_dependencies, install: true,
                    install_dir: libexec_dir)
root_programs += {'sbx-vm': {'executable': sbx_vm, 'dependencies': vm_dependencies,
                             'unprivileged': ['filter_log_subscribe', 'receiver_run', 'supervisor_run']}}

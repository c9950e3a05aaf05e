# The guest's programs are static, so that they run on any image.
# The sanitizers' run-time libraries cannot be linked that way.
guest_options = ['b_sanitize=none', 'b_pie=false']

# The tests link these files as well.
agent_pipe_ring = declare_dependency(sources: files('agent/pipe-ring.c'), include_directories: include_directories('agent'))
agent_shell_script = declare_dependency(sources: files('agent/shell-script.c'), include_directories: include_directories('agent'))

guest_agent = executable(
    'sbx-agent',
    guest_library_sources,
    files(
        'agent/account.c',
        'agent/boot-modules.c',
        'agent/boot.c',
        'agent/call-packet.c',
        'agent/cell-bash.c',
        'agent/cell-keeper.c',
        'agent/cell-node.c',
        'agent/cgroup-processes.c',
        'agent/cgroup.c',
        'agent/channel-relay.c',
        'agent/child-command.c',
        'agent/child-copy.c',
        'agent/child-query.c',
        'agent/child-results.c',
        'agent/child.c',
        'agent/clone-hooks.c',
        'agent/command-warm-up.c',
        'agent/discard.c',
        'agent/disk-space.c',
        'agent/extra-descriptors.c',
        'agent/file-edit.c',
        'agent/file-entry.c',
        'agent/file-move.c',
        'agent/file-names.c',
        'agent/file-read.c',
        'agent/file-search.c',
        'agent/file-walk.c',
        'agent/file-write.c',
        'agent/free-space.c',
        'agent/freed-memory.c',
        'agent/host-transport.c',
        'agent/id-swap.c',
        'agent/identity-rewrite.c',
        'agent/interpreter.c',
        'agent/kept-shell.c',
        'agent/languages.c',
        'agent/main.c',
        'agent/network-device.c',
        'agent/node-preload.c',
        'agent/pipe-ring.c',
        'agent/port-connector.c',
        'agent/port-steering.c',
        'agent/process-channel.c',
        'agent/python-install.c',
        'agent/query-usage.c',
        'agent/results-baseline.c',
        'agent/reseed-bash.c',
        'agent/reseed.c',
        'agent/runner.c',
        'agent/save-preparation.c',
        'agent/shell-keeper.c',
        'agent/shell-processes.c',
        'agent/shell-script.c',
        'agent/search-pattern.c',
        'agent/tcp-reset.c',
        'agent/text-replace.c',
        'agent/tunnel-listener.c',
        'agent/unroutable.c',
        'agent/volumes.c',
        'agent/wait-for.c',
        'agent/warm-python.c',
        'agent/watch-queue.c',
        'agent/watch-tree.c',
        'agent/watcher.c',
        'agent/workspace-mount.c',
    ),
    include_directories: guest_library_headers,
    link_args: '-static',
    override_options: guest_options,
)

# The unit tests build these parts of the agent for the host.
agent_file_parts = declare_dependency(
    sources: files('agent/file-walk.c', 'agent/search-pattern.c', 'agent/text-replace.c', 'agent/watch-queue.c'),
    include_directories: include_directories('agent'),
)

guest_init = executable(
    'init',
    'init.c',
    objects: guest_agent.extract_objects(guest_library_sources),
    include_directories: guest_library_headers,
    link_args: '-static',
    override_options: guest_options,
)

# Node.js loads this in images with any libc, so it must name no library and no version of a symbol.
node_addon = shared_module(
    'reseed',
    'node/reseed-addon.c',
    name_prefix: '',
    name_suffix: 'node',
    include_directories: include_directories('agent'),
    c_args: ['-fno-stack-protector', '-U_FORTIFY_SOURCE'],
    link_args: ['-nostdlib', '-s', '-Wl,-z,nodelete'],
    override_options: guest_options,
)

custom_target(
    input: [
        guest_init,
        guest_agent,
        node_addon,
        'node/cell-imports.cjs',
        'node/cell-report.cjs',
        'node/cell-stopper.cjs',
        'node/cells.cjs',
        'node/reseed.cjs',
        'python/hook.py',
        'python/sbx_calls.py',
        'python/sbx_cells.py',
        'python/sbx_chart.py',
        'python/sbx_environment.py',
        'python/sbx_figures.py',
        'python/sbx_imports.py',
        'python/sbx_interpreter.py',
        'python/sbx_kernel.py',
        'python/sbx_notebook.py',
        'python/sbx_options.py',
        'python/sbx_plotly.py',
        'python/sbx_probe.py',
        'python/sbx_probe_runtimes.py',
        'python/sbx_report.py',
        'python/sbx_reseed.py',
        'python/sbx_table.py',
    ],
    output: 'guest.cpio',
    command: [find_program('make-initramfs'), find_program('strip'), '@OUTPUT@', '@INPUT@'],
    install: true,
    install_dir: libexec_dir,
    install_mode: 'rw-r--r--',
)

subdir('dockerfile')
subdir('recipes')

# The interface to the VMMs, with a folder for each VMM and a file for each architecture.
layer_sources = files(
    architecture == 'arm64' ? 'arch-arm64.c' : 'arch-x86.c',
    'control-socket.c',
    'firecracker/firecracker-config.c',
    'firecracker/firecracker-control.c',
    'firecracker/firecracker-limits.c',
    'firecracker/firecracker.c',
    'qemu/qemu-command.c',
    'qemu/qemu-control.c',
    'qemu/qemu.c',
    'vmm-choice.c',
    'vmm-control.c',
    'vmm-exit.c',
    'vmm-requirements.c',
    'vmm-version.c',
    'vmm.c',
)
layer_uses = [lib_config]

# Every root program that links this layer has these unprivileged entry points; see tools/root-lines.
vmm_unprivileged = ['firecracker_write_config', 'qemu_run_command']

shared_module(
    'private-map',
    'qemu/discard-memory.c',
    'qemu/private-map.c',
    '../state/memory-changes.c',
    include_directories: include_directories('../state'),
    dependencies: lib_base.partial_dependency(includes: true),
    name_prefix: '',
    override_options: ['b_sanitize=none'],
    install: true,
    install_dir: libexec_dir,
)

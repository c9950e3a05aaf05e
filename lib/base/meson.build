# Memory, errors, files, text, JSON and processes.
layer_sources = files(
    'base.c',
    'buffer.c',
    'confine.c',
    'file.c',
    'format.c',
    'json-bounded.c',
    'json.c',
    'lock-file.c',
    'netlink.c',
    'private-root.c',
    'process.c',
    'shared-memory.c',
    'signal-name.c',
    'syscall-filter.c',
    'text.c',
    'unix-socket.c',
)
layer_uses = [jansson, mnl, resolv, seccomp]

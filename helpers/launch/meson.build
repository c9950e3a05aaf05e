sbx_launch = executable(
    'sbx-launch',
    files(
        'ask-config.c',
        'caller-request.c',
        'dispatch.c',
        'held-files.c',
        'image-name-request.c',
        'job-relay.c',
        'main.c',
        'network-request.c',
        'pool.c',
        'port-request.c',
        'sleep-requests.c',
        'snapshot-import.c',
        'snapshot-requests.c',
        'unit-requests.c',
        'volume-requests.c',
    ),
    dependencies: lib_root,
    install: true,
    install_dir: libexec_dir,
)
root_programs += {'sbx-launch': {'executable': sbx_launch, 'dependencies': lib_root}}

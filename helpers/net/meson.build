sbx_net = executable(
    'sbx-net',
    files(
        'conntrack.c',
        'docker.c',
        'drop-trace.c',
        'forwarding.c',
        'host-rules.c',
        'host-side.c',
        'host-survey.c',
        'host-table.c',
        'job-connections.c',
        'job-hooks.c',
        'job-rules.c',
        'job-update.c',
        'job-wiring.c',
        'main.c',
        'net-device.c',
        'net-request.c',
        'net-service.c',
        'net-user.c',
        'ruleset.c',
    ),
    dependencies: [lib_root, nftables],
    install: true,
    install_dir: libexec_dir,
)
install_data('net-upgrade', install_dir: libexec_dir, install_mode: 'rwxr-xr-x')
root_programs += {'sbx-net': {
    'executable': sbx_net,
    'dependencies': [lib_root, nftables],
    'unprivileged': ['job_unwire', 'job_update', 'job_wire', 'net_request_settle', 'net_service_main'],
}}

executable(
    'sbx-worker',
    files(
        'asset-survey.c',
        'attempt-assets.c',
        'attempt-children.c',
        'attempt.c',
        'housekeeping.c',
        'leasing.c',
        'main.c',
        'offer.c',
        'result-quota.c',
        'task-log.c',
        'worker.c',
    ),
    dependencies: [lib_service, lib_vmm],
    install: true,
    install_dir: libexec_dir,
)

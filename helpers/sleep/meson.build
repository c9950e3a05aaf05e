executable(
    'sbx-sleep',
    files('main.c', 'remove-expired.c', 'reopen-ports.c', 'store-sleeper.c'),
    dependencies: lib_service,
    install: true,
    install_dir: libexec_dir,
)

executable(
    'sbx-launch-config',
    files('main.c', 'pool-questions.c', 'questions.c', 'sleep-questions.c', 'storage-questions.c'),
    dependencies: lib_root,
    install: true,
    install_dir: libexec_dir,
)

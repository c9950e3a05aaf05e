executable(
    'sbx-launch-config',
    files('main.c', 'asset-question.c', 'image-questions.c', 'listen-question.c', 'network-question.c', 'pool-questions.c', 'port-questions.c',
          'questions.c', 'sleep-questions.c', 'storage-questions.c', 'volume-questions.c'),
    dependencies: lib_root,
    install: true,
    install_dir: libexec_dir,
)

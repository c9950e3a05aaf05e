# The part that the tests link as well.
pool_policy = declare_dependency(sources: files('pool-policy.c'), include_directories: include_directories('.'))

executable(
    'sbx-launch-config',
    files('main.c', 'asset-question.c', 'image-questions.c', 'listen-question.c', 'network-question.c',
          'pool-demand.c', 'pool-members.c', 'pool-names.c', 'pool-questions.c', 'pool-stamp.c',
          'port-questions.c', 'questions.c', 'sleep-questions.c', 'start-name.c', 'storage-questions.c',
          'volume-questions.c'),
    dependencies: [lib_root, pool_policy],
    install: true,
    install_dir: libexec_dir,
)

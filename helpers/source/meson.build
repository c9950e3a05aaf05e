# The parts that the tests link as well.
source_rules = declare_dependency(
    sources: files('encode.c', 'forward.c', 'name-service.c', 'postgres-values.c', 'redact.c'),
    dependencies: lib_archive,
    include_directories: include_directories('.'),
)

executable(
    'sbx-source',
    files(
        'database.c',
        'http-connect.c',
        'http-reply.c',
        'http-source.c',
        'landlock.c',
        'main.c',
        'network-confine.c',
        'postgres-connect.c',
        'postgres-pipeline.c',
        'postgres-settings.c',
        'postgres-source.c',
        'rows.c',
        'source-call.c',
        'source-operations.c',
        'source-session.c',
        'sqlite-confine.c',
        'sqlite-source.c',
    ),
    dependencies: [lib_state, sodium, source_rules, curl, pq, sqlite, dependency('threads')],
    install: true,
    install_dir: libexec_dir,
)

# The parsers are a library, so that unit tests and a fuzz target can link them.
preview_parsers = declare_dependency(
    link_with: static_library(
        'preview-parsers',
        files('guest-reply.c', 'own-replies.c', 'visitor-request.c'),
        dependencies: [lib_config, lib_http],
    ),
    dependencies: lib_http,
    include_directories: include_directories('.'),
)

executable(
    'sbx-preview',
    files('admission.c', 'e2b-relay.c', 'exchange.c', 'guest-port.c', 'main.c', 'visitor-connection.c'),
    dependencies: [preview_parsers, lib_service],
    install: true,
    install_dir: libexec_dir,
)

executable(
    'sbx-preview-reply',
    files('reply-main.c'),
    dependencies: [preview_parsers, lib_wire],
    install: true,
    install_dir: libexec_dir,
)

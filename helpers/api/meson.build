contract_source = custom_target(
    input: files('../../sdk/openapi.yaml'),
    output: 'contract-text.c',
    command: [find_program('embed_contract.py'), '@INPUT@'],
    capture: true,
)

# The code that parses a caller's bytes is a library, so that unit tests and a fuzz target can link it.
api_contract = declare_dependency(
    link_with: static_library('contract', contract_source, files('contract.c', 'schema.c', 'websocket-frames.c'),
                              dependencies: lib_service),
    include_directories: include_directories('.'),
)

executable(
    'sbx-api',
    files(
        'build-stream.c',
        'event-stream.c',
        'http-body.c',
        'http-call.c',
        'http-connection.c',
        'http-files.c',
        'http-handlers.c',
        'http-images.c',
        'http-mcp.c',
        'http-reply.c',
        'http-session.c',
        'http-volumes.c',
        'main.c',
        'mcp-cancel.c',
        'mcp-exchange.c',
        'mcp-sandbox.c',
        'mcp-sessions.c',
        'port-websocket.c',
        'prometheus.c',
        'request-log.c',
        'route-access.c',
    ),
    dependencies: [api_contract, lib_mcp, lib_service, microhttpd, gnutls],
    install: true,
    install_dir: libexec_dir,
)
install_data('../../sdk/openapi.yaml', install_dir: data_dir)

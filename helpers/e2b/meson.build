# The code that parses a client's bytes is a library, so that unit tests and a fuzz target can link it.
e2b_parsers = declare_dependency(
    link_with: static_library(
        'e2b-parsers',
        files('members.c', 'network-rules.c', 'timestamps.c', 'url.c'),
        files('template-name.c', 'template-plan.c', 'template-registry.c', 'template-word.c'),
        dependencies: lib_service,
    ),
    include_directories: include_directories('.'),
)

envd_parsers = declare_dependency(
    sources: files('connect-frames.c', 'envd-entries.c', 'multipart.c'),
    dependencies: e2b_parsers,
)

envd_sources = files(
    'connect-call.c',
    'envd-download.c',
    'envd-filesystem.c',
    'envd-process-events.c',
    'envd-process-input.c',
    'envd-process-start.c',
    'envd-process-table.c',
    'envd-routes.c',
    'envd-signature.c',
    'envd-upload.c',
    'envd-user.c',
    'envd-watch.c',
)

control_sources = files(
    'control-routes.c',
    'create-order.c',
    'lifecycle.c',
    'network-order.c',
    'paging.c',
    'sandbox-create.c',
    'sandbox-info.c',
    'sandbox-list.c',
    'sandbox-metrics.c',
    'snapshot-names.c',
)

# This code reads what a guest's interpreter has reported.
e2b_results = declare_dependency(
    link_with: static_library(
        'e2b-results',
        files('interpreter-charts.c', 'interpreter-events.c'),
        dependencies: lib_service,
    ),
    include_directories: include_directories('.'),
)

interpreter_sources = files(
    'interpreter-contexts.c',
    'interpreter-execute.c',
    'interpreter-routes.c',
)

daemon_sources = files(
    'access.c',
    'call-body.c',
    'call-reply.c',
    'failure.c',
    'main.c',
    'route.c',
    'sandbox-record.c',
    'session.c',
    'tokens.c',
)

template_sources = files(
    'machine-size.c',
    'template-builds.c',
    'template-context.c',
    'template-find.c',
    'template-log.c',
    'template-lookup.c',
    'template-routes.c',
    'template-runner.c',
    'template-status.c',
    'template-store.c',
    'template-tags.c',
    'template-uploads.c',
)

executable(
    'sbx-e2b',
    daemon_sources + control_sources + envd_sources + interpreter_sources + template_sources,
    dependencies: [e2b_parsers, envd_parsers, e2b_results, lib_http, lib_service],
    install: true,
    install_dir: libexec_dir,
)

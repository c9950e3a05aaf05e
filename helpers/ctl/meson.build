# The tests link these two files as well.
ctl_bundle = declare_dependency(sources: files('bundle.c'), include_directories: include_directories('.'))
ctl_eval_report = declare_dependency(sources: files('eval-report.c'), include_directories: include_directories('.'))

ctl = static_library(
    'ctl',
    files(
            'key-file.c',
        'build-secrets.c',
        'caller-signals.c',
        'caller-terminal.c',
        'clone-probe.c',
        'detached-process.c',
        'each-operand.c',
        'copy-stdio.c',
        'execution-printer.c',
        'main.c',
        'mcp-checkpoints.c',
        'mcp-keeper.c',
        'mcp-ports.c',
        'mcp-sandbox.c',
        'mcp-temporary.c',
        'option-parser.c',
        'output-folder.c',
        'shell-completion.c',
        'show-tenancy.c',
        'show-labels.c',
        'show-values.c',
        'sleep-status.c',
        'start-sandbox.c',
        'text-table.c',
        'verb-errors.c',
        'verb-options.c',
        'verb-output.c',
        'verb-table.c',
        'verbs-audit.c',
        'verbs-broker.c',
        'verbs-build.c',
        'verbs-clone.c',
        'verbs-command.c',
        'verbs-context.c',
        'verbs-execution.c',
        'verbs-extract.c',
        'verbs-port.c',
        'verbs-list.c',
        'verbs-mcp.c',
        'verbs-process.c',
        'verbs-prune.c',
        'verbs-sandbox.c',
        'verbs-snapshot.c',
        'verbs-status.c',
        'verbs-usage.c',
        'verbs-update.c',
    ),
    dependencies: [lib_client, lib_mcp, ctl_bundle, ctl_eval_report, sodium],
)

executable('sbxctl', link_whole: ctl, dependencies: [lib_client, lib_mcp, sodium], install: true)

# sbx-request is sbxctl with the verbs that call the API. See ONLY_IN_SBX_REQUEST in verb-table.h.
executable(
    'sbx-request',
    files('api-client.c', 'api-members.c', 'verbs-df.c', 'verbs-key.c', 'verbs-preview.c',
          'verbs-storage.c', 'verbs-task.c', 'verbs-worker.c'),
    link_whole: ctl,
    dependencies: [lib_mcp, lib_service, curl],
    install: true,
    install_dir: libexec_dir,
)

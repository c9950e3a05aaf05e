cmocka = dependency('cmocka', not_found_message: 'The unit tests need cmocka. -Dtests=false builds without them.')

# What a topic links beyond lib/.
parts = {
    'build': builder_default_user,
    'contract': api_contract,
    'dns': proxy_parsers,
    'e2b-control': e2b_parsers,
    'e2b-interpreter': e2b_results,
    'e2b-templates': e2b_parsers,
    'encode': source_rules,
    'envd': envd_parsers,
    'file-questions': agent_file_parts,
    'filter': doctor_filters,
    'forward': source_rules,
    'inspect': proxy_parsers,
    'memory': supervisor_parts,
    'pipe-ring': agent_pipe_ring,
    'pool': pool_policy,
    'preview': preview_parsers,
    'processes': agent_shell_script,
    'ports': api_contract,
    'redact': source_rules,
    'run': disk_surplus_runs,
    'slot-index': disk_slot_index,
    'snapshot': ctl_bundle,
    'source': source_rules,
    'token': broker_tokens,
}

foreach topic : ['base', 'broker', 'buffer', 'build', 'client', 'conf', 'contract', 'data-source', 'deletions', 'destination', 'dns', 'e2b-control', 'e2b-interpreter', 'encode', 'envd', 'environment',
                 'file', 'file-questions', 'filter', 'forward', 'inspect', 'json', 'labels', 'link', 'mcp', 'mcp-tools', 'memory', 'message', 'network', 'network-change', 'outcome', 'pipe-ring', 'pool', 'ports', 'preview', 'processes', 'redact', 'report', 'ring',
                 'run', 'seats', 'service', 'settings', 'slot-index', 'syscall-filter', 'snapshot', 'built-image', 'e2b-templates', 'storage', 'source', 'tar', 'task', 'task-assets', 'text', 'token', 'tree',
                 'tree-files', 'tunnel', 'usage', 'value', 'vmm', 'volume']
    test(topic,
         executable('test-' + topic, 'test-@0@.c'.format(topic),
                    c_args: '-DTEST_DATA="@0@"'.format(meson.current_source_dir() / 'data'),
                    dependencies: [all_layers, cmocka, parts.get(topic, [])]))
endforeach

test('wording', find_program('check-wording.py'), args: executable('reword', 'reword.c', dependencies: all_layers))

subdir('image')

image_parsers = declare_dependency(link_with: image_parts, dependencies: archive,
                                   include_directories: '../../helpers/image')

# A target NAME has fuzz-NAME.c, corpus/NAME and perhaps dictionaries/NAME. Here is what it links beyond lib/,
# its further sources, and the functions that it has a STAND_IN for.
targets = {
    'api': {'links': api_contract},
    'broker': {'links': [broker_tokens, source_rules, front_routes, microhttpd],
               'wraps': ['MHD_get_connection_values', 'MHD_lookup_connection_value']},
    'build': {'links': e2b_parsers},
    'deletions': {},
    'e2b-control': {'links': e2b_parsers},
    'envd': {'links': envd_parsers},
    'e2b-results': {'links': e2b_results},
    'files': {},
    'import': {'links': image_parsers},
    'mcp': {},
    'machine': {'links': [doctor_filters, image_parsers], 'wraps': ['vmm_connect']},
    'memory': {'links': supervisor_parts},
    'preview': {'links': preview_parsers},
    'proxy': {'links': proxy_parsers},
    'records': {'links': [broker_tokens, ctl_bundle, ctl_eval_report],
                'wraps': ['crypto_pwhash', 'crypto_secretstream_xchacha20poly1305_pull', 'slot_is_current']},
    'salvage': {'links': salvage_walk},
    'settings': {'links': image_parsers},
    'supervisor': {'links': supervisor_parts, 'sources': 'supervisor-checks.c',
                   'wraps': ['blocking_work_is_running', 'blocking_work_start', 'clock_gettime',
                             'process_guard_begin', 'process_guard_end', 'process_spawn', 'request_dispatch',
                             'sd_journal_sendv', 'sd_notify', 'sd_notifyf', 'socket_connect', 'tunnel_write',
                             'port_stream_write', 'vmm_control_for']},
    'tree': {},
    'volumes': {},
}

fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
harness = static_library('fuzz', 'fuzz.c', fuzzing ? [] : 'replay.c', dependencies: all_layers)

foreach name, target : targets
    link_args = fuzzing ? ['-fsanitize=fuzzer'] : []
    foreach function : target.get('wraps', [])
        link_args += '-Wl,--wrap=' + function
    endforeach
    program = executable('fuzz-' + name, 'fuzz-@0@.c'.format(name), target.get('sources', []),
                         link_whole: harness, link_args: link_args,
                         dependencies: [all_layers, target.get('links', [])])
    if not fuzzing
        test('fuzz-' + name, program, args: meson.current_source_dir() / 'corpus' / name)
    endif
endforeach

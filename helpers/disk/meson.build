# The parts that the tests link as well.
disk_slot_index = declare_dependency(sources: files('slot-index.c'), include_directories: include_directories('.'))
disk_surplus_runs = declare_dependency(sources: files('surplus-runs.c'), include_directories: include_directories('.'))

sbx_disk = executable(
    'sbx-disk',
    # These run as root.
    files(
        'admit.c',
        'bake-command.c',
        'job-files.c',
        'job-volumes.c',
        'launch-request.c',
        'main.c',
        'network-steps.c',
        'plan.c',
        'prepare.c',
        'saved-guest.c',
        'teardown.c',
        'template.c',
        'unit-limits.c',
        'verdict.c',
    ),
    # These run in a child, as the user sbx-reader.
    files('capacity.c', 'filter-kill.c', 'give-way.c', 'limits-choice.c', 'limits-in-force.c',
          'planner-built-image.c',
          'planner-environment.c', 'planner-image.c', 'planner-loan.c',
        'planner-ports.c', 'planner-sleep.c', 'planner-snapshot.c',
          'planner-template.c', 'planner-volumes.c', 'planner.c', 'release-report.c', 'space-measure.c',
          'space-survey.c', 'surplus.c', 'template-cache.c', 'template-report.c'),
    dependencies: [lib_root, disk_slot_index, disk_surplus_runs],
    install: true,
    install_dir: libexec_dir,
)
root_programs += {
    'sbx-disk': {
        'executable': sbx_disk,
        'dependencies': lib_root,
        'unprivileged': ['capacity_decide', 'filter_kill_find_call', 'limits_check_uids',
                         'planner_run', 'release_describe', 'space_survey', 'surplus_find_runs',
                         'template_describe', 'template_drop_from_page_cache', 'volumes_admit'],
    },
}

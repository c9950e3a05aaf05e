scdoc = find_program('scdoc', native: true)
render_page = find_program('render')
man_dir = get_option('mandir')

# Each page, with the other names that it is installed under.
pages = {
    'sbxctl.1': ['sbx-request.1'],
    'sbx.conf.5': [],
    'sbx.image.5': [],
    'sbx.job.5': [],
    'sbx.recipe.5': [],
    'sbx.run.5': [],
    'sbx.snapshot.5': [],
    'sbx.source.5': [],
    'sbx.7': [],
    'sbx.broker.7': [],
    'sbx.build.7': [],
    'sbx.e2b-commands.7': [],
    'sbx.e2b-templates.7': [],
    'sbx.clone.7': [],
    'sbx.e2b-interpreter.7': [],
    'sbx.eval.7': [],
    'sbx.files.7': [],
    'sbx.language.7': [],
    'sbx.mcp.7': [],
    'sbx.network.7': [],
    'sbx.port.7': ['sbx-port.7', 'sbx-port@.service.7', 'sbx-port@.socket.7'],
    'sbx.sleep.7': [],
    'sbx.shell.7': [],
    'sbx.storage.7': [],
    'sbx.task.7': [],
    'sbx.usage.7': [],
    'sbx.volume.7': [],
    'sbx-api.8': ['sbx-api.service.8', 'sbx-api.socket.8', 'sbx-api-local.socket.8'],
    'sbx-broker.8': ['sbx-broker.service.8', 'sbx-broker.socket.8', 'sbx-front.8', 'sbx-source.8'],
    'sbx-disk.8': ['sbx-bake.8', 'sbx-sweep.service.8'],
    'sbx-doctor.8': [],
    'sbx-generator.8': [],
    'sbx-image.8': [],
    'sbx-launch.8': [
        'sbx-launch.service.8',
        'sbx-launch.socket.8',
        'sbx-launch-config.8',
        'sbx-launch-config.service.8',
        'sbx-launch-config.socket.8',
    ],
    'sbx-net.8': ['sbx-net.service.8', 'sbx-net.socket.8'],
    'sbx-pool.service.8': [],
    'sbx-e2b.8': ['sbx-e2b.service.8', 'sbx-e2b.socket.8', 'sbx-e2b-relay.socket.8'],
    'sbx-preview.8': ['sbx-preview.service.8', 'sbx-preview.socket.8', 'sbx-preview-reply.8'],
    'sbx-proxy.8': [],
    'sbx-salvage.8': [],
    'sbx-sleep.8': ['sbx-sleep.service.8', 'sbx-sleep.socket.8', 'sbx-sleep.timer.8', 'sbx-sleep.path.8'],
    'sbx-template@.service.8': [],
    'sbx-vm.8': [],
    'sbx-worker.8': ['sbx-worker.service.8', 'sbx-worker.socket.8'],
    'sbx@.service.8': ['microvm.slice.8'],
}

foreach page, aliases : pages
    section_dir = man_dir / ('man' + page.split('.')[-1])
    custom_target(
        input: page + '.scd',
        output: page,
        command: [render_page, scdoc, '@INPUT@'],
        capture: true,
        install: true,
        install_dir: section_dir,
    )
    foreach alias : aliases
        install_symlink(alias, pointing_to: page, install_dir: section_dir)
    endforeach
endforeach

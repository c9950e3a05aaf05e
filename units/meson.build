unit_dir = systemd_dir / 'system'

fs = import('fs')
# The settings that more than one unit has.
unit_words = {
    'libexec': libexec_dir,
    'mark': '@',
    'confined': fs.read('confined.in').strip(),
    'jail': fs.read('jail.in').strip(),
    'launcher': fs.read('launcher.in').strip(),
    'service': fs.read('service.in').strip(),
}

foreach unit : ['sbx@.service', 'sbx-api.service', 'sbx-broker.service', 'sbx-launch.service',
                'sbx-launch-config.service', 'sbx-net.service', 'sbx-pool.service', 'sbx-port@.service',
                'sbx-e2b.service', 'sbx-preview.service',
                'sbx-sleep.service', 'sbx-sweep.service', 'sbx-template@.service', 'sbx-worker.service']
    configure_file(input: unit + '.in', output: unit, configuration: unit_words, install_dir: unit_dir)
endforeach
install_symlink('sbx-sweep.service', pointing_to: '../sbx-sweep.service', install_dir: unit_dir / 'multi-user.target.wants')
sockets = ['sbx-api.socket', 'sbx-api-local.socket', 'sbx-broker.socket', 'sbx-launch.socket', 'sbx-worker.socket']
install_data('microvm.slice', 'sbx-launch-config.socket', 'sbx-net.socket', 'sbx-preview.socket', sockets,
             install_dir: unit_dir)
install_data('sbx-e2b.socket', 'sbx-e2b-relay.socket', install_dir: unit_dir)
install_data('sbx-port-socket.conf', rename: 'sbx.conf', install_dir: unit_dir / 'sbx-port@.socket.d')
install_data('sbx-sleep.path', 'sbx-sleep.socket', 'sbx-sleep.timer', install_dir: unit_dir)
install_symlink('sbx-sleep.path', pointing_to: '../sbx-sleep.path', install_dir: unit_dir / 'paths.target.wants')
install_symlink('sbx-worker.service', pointing_to: '../sbx-worker.service',
                install_dir: unit_dir / 'multi-user.target.wants')
foreach socket : sockets
    install_symlink(socket, pointing_to: '..' / socket, install_dir: unit_dir / 'sockets.target.wants')
endforeach

install_data('sbx.catalog', install_dir: systemd_dir / 'catalog')
install_data('sbx.sysusers', rename: 'sbx.conf', install_dir: prefix / 'lib' / 'sysusers.d')
install_data('../tmpfiles.d/sbx.conf', install_dir: prefix / 'lib' / 'tmpfiles.d')
meson.add_install_script('activate')

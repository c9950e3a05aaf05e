executable('sbx-port', 'main.c', dependencies: lib_client, install: true, install_dir: libexec_dir)

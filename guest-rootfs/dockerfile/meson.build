# What a build sends into the builder's guest. It is not part of that image, so the image needs no rebuild when
# sbx is upgraded.
builder_dir = libexec_dir / 'builder'

# The unit tests link this file as well.
builder_default_user = declare_dependency(sources: files('default-user.c'), include_directories: include_directories('.'))

# It shares its sources with sbx-image, so that a build and an import adapt a tree alike.
executable(
    'finish-tree',
    files(
        'default-user.c',
        'finish-tree.c',
        '../../helpers/image/accounts.c',
        '../../helpers/image/adapt-tree.c',
        '../../helpers/image/command-defaults.c',
        '../../helpers/image/essentials.c',
        '../../helpers/image/guest-path.c',
        '../../helpers/image/runnable-programs.c',
        '../../lib/base/json.c',
        '../../lib/config/environment.c',
    ),
    objects: guest_agent.extract_objects(guest_library_sources),
    include_directories: [guest_library_headers, include_directories('../../helpers/image', '../../lib/config', '../../lib/vmm')],
    dependencies: dependency('jansson', static: true),
    link_args: ['-static', '-lresolv'],
    override_options: guest_options,
    install: true,
    install_dir: builder_dir,
)

install_data('build', 'e2b-step', install_dir: builder_dir, install_mode: 'rwxr-xr-x')

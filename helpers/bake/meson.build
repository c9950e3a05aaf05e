bake = executable(
    'sbx-bake',
    files('disk-folder.c', 'disk-inode.c', 'disk-inventory.c', 'initrd.c', 'main.c', 'mkfs.c', 'populate.c', 'survey.c',
          'volume-disk.c'),
    dependencies: [lib_archive, lib_state],
    install: true,
    install_dir: libexec_dir,
)

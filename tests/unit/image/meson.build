foreach topic : ['copy', 'import', 'kernel', 'recipe', 'sources', 'store']
    test('image-' + topic,
         executable('test-image-' + topic, 'test-image-@0@.c'.format(topic),
                    c_args: '-DSHIPPED_RECIPES="@0@"'.format(meson.project_source_root() / 'guest-rootfs' / 'recipes'),
                    include_directories: ['..', '../../../helpers/image'],
                    link_with: image_parts,
                    dependencies: [lib_archive, lib_state, lib_vmm, cmocka]))
endforeach

# Each folder is a layer, and becomes the static library lib_NAME. Its meson.build sets layer_sources, and
# layer_uses, which lists the layers and libraries that it may use.
#
# A wrong dependency fails the build in one of two places. The compiler finds only the headers of the layers
# that are listed. And every function of the layer is linked against those layers alone, which catches a
# header that was included by a relative path.
foreach layer : ['base', 'wire', 'http', 'archive', 'config', 'state', 'vmm', 'root', 'client', 'mcp', 'service']
    subdir(layer)
    headers = include_directories(layer)
    library = static_library('sbx-' + layer, layer_sources, include_directories: headers,
                             dependencies: layer_uses, implicit_include_directories: false)
    executable('layer-check-' + layer, 'layer-check.c', link_whole: library, dependencies: layer_uses,
               link_args: '-Wl,--no-gc-sections')
    set_variable('lib_' + layer,
                 declare_dependency(link_with: library, include_directories: headers, dependencies: layer_uses))
endforeach

# For the tests.
all_layers = declare_dependency(dependencies: [lib_archive, lib_mcp, lib_root, lib_service])

# The guest's programs are static, and use only these parts of base and wire, which need nothing but libc.
guest_library_sources = tree_sources + files(
    'base/base.c',
    'base/buffer.c',
    'base/file.c',
    'base/format.c',
    'base/process.c',
    'base/shared-memory.c',
    'base/text.c',
    'wire/fields.c',
    'wire/link-features.c',
    'wire/link.c',
    'wire/port-stream.c',
    'wire/tunnel.c',
)
guest_library_headers = include_directories('base', 'wire')

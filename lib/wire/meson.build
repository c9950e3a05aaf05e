# Link frames, tree streams, messages and outcomes.

# The guest's programs need these too.
tree_sources = files(
    'deletion-list.c',
    'inventory.c',
    'tree-destination.c',
    'tree-format.c',
    'tree-history.c',
    'tree-pack-file.c',
    'tree-pack.c',
    'tree-part.c',
    'tree-report.c',
    'tree-unpack.c',
    'tree-writer.c',
)

layer_sources = tree_sources + files(
    'broker.c',
    'fields.c',
    'link-features.c',
    'link.c',
    'message.c',
    'outcome.c',
    'output.c',
    'packet.c',
    'port-stream.c',
    'report.c',
    'tree-reader.c',
    'tunnel.c',
)
layer_uses = [lib_base]

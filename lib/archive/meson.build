# Reading files, compressed streams and tars with the checks that a faithful copy needs, and writing tars.
layer_sources = files(
    'decompressor.c',
    'inflater.c',
    'source-file.c',
    'tar-limits.c',
    'tar-reader.c',
    'tar-stream.c',
    'tar-writer.c',
)
layer_uses = [lib_wire, archive, zlib]

# Settings, values, destinations and data sources.
layer_sources = files(
    'conf.c',
    'data-source.c',
    'destination.c',
    'environment.c',
    'grants.c',
    'key-table.c',
    'labels.c',
    'loan.c',
    'network-change.c',
    'network.c',
    'port-mapping.c',
    'preview-url.c',
    'settings-load.c',
    'settings-parse.c',
    'settings.c',
    'template-map.c',
    'value.c',
    'volume-mount.c',
)
layer_uses = [lib_base, inih]

install_data(
    'base.conf',
    'builder.conf',
    'data.conf',
    'dev.conf',
    'go.conf',
    'node.conf',
    'python.conf',
    'rust.conf',
    'utilities.conf',
    install_dir: data_dir / 'recipes',
)

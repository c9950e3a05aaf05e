# The Model Context Protocol and its tools, for both sbxctl and the API.
layer_sources = files(
    'mcp-headers.c',
    'mcp-lines.c',
    'mcp-message.c',
    'mcp-methods.c',
    'mcp-process.c',
    'mcp-server.c',
    'mcp-stdio.c',
    'mcp-version.c',
)
layer_uses = [lib_client]

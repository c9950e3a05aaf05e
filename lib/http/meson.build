# The parsers of HTTP/1 for the listeners that must reply while a request's body is still arriving.
layer_sources = files('http-framing.c', 'http-head.c', 'request-head.c')
layer_uses = [lib_base]

/* Serving the requests on one connection to the preview listener. */
#pragma once

#include "seats.h"
#include "tls-settings.h"

/* Serves requests until the connection ends. The process must exit afterwards. */
void visitor_connection_serve(int fd, bool is_local, Seat *seat, const Tls *tls);

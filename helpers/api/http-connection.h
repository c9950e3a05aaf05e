/* Serving one HTTP connection. */
#pragma once

#include "seats.h"
#include "tls-settings.h"

#define API_CREDENTIALS "sbx.api"

/* Serves requests until the connection ends. It frees nothing, so the process must exit afterwards. */
void connection_serve(int fd, bool is_local, Seat *seat, const Tls *tls);
/* Answers "busy" at once. It reads nothing and does not wait, because it runs in the listening process. */
void connection_turn_away(int fd, const char *why);
int connection_check_tls(const Tls *tls, Error *error);

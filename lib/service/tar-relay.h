/* Unpacks a tar in a guest while its bytes are still arriving. */
#pragma once

#include "client-paths.h"

typedef struct TarRelay TarRelay;

/* The relay takes the connection's link, which is of no further use to the caller. */
int tar_relay_new(Connection *connection, const FileTarget *folder, uint64_t size_max, TarRelay **ret,
                  Error *error);
/* If the relay was not finished, the guest drops all that it has got. */
void tar_relay_free(TarRelay **relay);

int tar_relay_write(TarRelay *relay, const void *data, size_t size, Error *error);
int tar_relay_finish(TarRelay *relay, TreeReport *ret, Error *error);

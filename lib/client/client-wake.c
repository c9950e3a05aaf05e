/* Connects to a sandbox for work that needs its guest. */
#include "client-wake.h"

int client_connect_awake(Connection *connection, Error *error) {
    return client_connect(connection, error);
}

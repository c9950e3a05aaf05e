/* A listener's certificate and key, and the versions of TLS that it accepts. */
#pragma once

#include "base.h"

/* A priority string of GnuTLS. */
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

/* Both are in PEM, or both are NULL. */
typedef struct Tls {
    char *certificate, *key;
} Tls;

/* Reads the credentials PREFIX.certificate and PREFIX.key. Returns 1 if both exist, and 0 if neither does. */
int tls_load(const char *prefix, Tls *tls, Error *error);
/* Reports that the TLS library does not accept the two. */
int tls_refuse_credentials(const char *prefix, Error *error);

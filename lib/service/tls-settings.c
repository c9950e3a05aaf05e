/* A listener's certificate and key. */
#include "tls-settings.h"

#include "credential.h"

static int read_part(const char *prefix, const char *part, char **ret, Error *error) {
    char name[64];

    snprintf(name, sizeof name, "%s.%s", prefix, part);
    return credential_read(name, ret, error);
}

int tls_load(const char *prefix, Tls *tls, Error *error) {
    int r = read_part(prefix, "certificate", &tls->certificate, error);
    if (r < 0)
        return r;
    r = read_part(prefix, "key", &tls->key, error);
    if (r < 0)
        return r;

    if (!tls->certificate && !tls->key)
        return 0;
    if (!tls->certificate || !tls->key)
        return error_set(error, EINVAL, "TLS needs both %s.certificate and %s.key in /etc/credstore", prefix,
                         prefix);
    return 1;
}

int tls_refuse_credentials(const char *prefix, Error *error) {
    return error_set(error, EINVAL,
                     "%s.certificate and %s.key are not a certificate and its unencrypted key, in PEM",
                     prefix, prefix);
}

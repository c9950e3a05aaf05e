/* A bundle is an exported snapshot: one file, encrypted and authenticated. sbx.snapshot(5) describes the
 * format. Bundles are written and read with only the caller's rights. */
#pragma once

#include "client-saved-volumes.h"

typedef struct BundleSource {
    int snapshot;
    const json_t *info;   /* The snapshot's record. */
    SavedVolumes volumes; /* They stay the caller's. */
} BundleSource;

/* `secret` is a passphrase or the bytes of a key file. */
int bundle_write(const BundleSource *source, const Buffer *secret, int to, Error *error);

/* Writes the snapshot's parts and volumes one after the other into the empty file `parts`, and returns the
 * bundle's table of contents. After a failure, the file's content must not be used. */
int bundle_read(int from, const Buffer *secret, int parts, json_t **ret_contents, Error *error);

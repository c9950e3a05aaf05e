/* The identity is a hash of two small parts. The supervisor puts a random value first in its saved state. A
 * snapshot of release 0.1.0 has none, but always has the VMM's state, with the guest's registers and clocks.
 */
#include "snapshot-identity.h"

#include <sodium.h>

#include "confine.h"
#include "file.h"
#include "snapshot-store.h"

/* Only so much of each part is hashed. The task store keeps identities, so this must never change. */
#define HASHED_MAX (256 * KIB)

static int hash_part(crypto_generichash_state *state, int snapshot, Part part) {
    static uint8_t bytes[HASHED_MAX];

    auto_close int fd = openat(snapshot, part_names[part], O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    ssize_t size = pread(fd, bytes, sizeof bytes, 0);
    if (size < 0)
        return -errno;
    crypto_generichash_update(state, bytes, (size_t)size);
    return 0;
}

int snapshot_identity(int snapshot, SnapshotIdentity *ret, Error *error) {
    static const Part parts[] = {PART_SANDBOX, PART_STATE};
    uint8_t hash[LOAN_PROOF_MAX / 2];
    crypto_generichash_state state;

    assert_unprivileged();
    crypto_generichash_init(&state, NULL, 0, sizeof hash);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        int r = hash_part(&state, snapshot, parts[i]);
        if (r < 0) {
            error_system(error, r, "its %s cannot be read", part_names[parts[i]]);
            return error_reason(error, r, "bad_snapshot");
        }
    }
    crypto_generichash_final(&state, hash, sizeof hash);
    sodium_bin2hex(ret->text, sizeof ret->text, hash, sizeof hash);
    return 0;
}

int snapshot_open_lent(const Loan *loan, Error *error) {
    SnapshotIdentity identity;

    auto_close int snapshot = dir_open(AT_FDCWD, snapshot_path(loan->owner, loan->name, SNAPSHOT_NAMED).text);
    if (snapshot < 0 && snapshot != -ENOENT)
        return error_system(error, snapshot, "cannot open the snapshot %s", loan->name);
    if (snapshot >= 0 && snapshot_identity(snapshot, &identity, &(Error){0}) >= 0 &&
        loan_has_proof(loan, identity.text))
        return take_fd(&snapshot);

    error_set(error, ENOENT, "the snapshot %s has been removed, or replaced by another of that name",
              loan->name);
    return error_reason(error, ENOENT, "no_snapshot");
}

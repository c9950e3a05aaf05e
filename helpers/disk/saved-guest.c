#include "saved-guest.h"

#include "file.h"
#include "length-counter.h"
#include "paths.h"
#include "snapshot-store.h"

void saved_guest_done(SavedGuest *saved) {
    fd_close(&saved->dir);
    json_decref(TAKE(saved->record));
}

int saved_guest_find_paused(Spec *spec, const json_t *request, Error *error) {
    const char *name = spec->slot.name;
    bool wants_resume = json_get_flag(request, "resume");
    uid_t owner;

    if (!paused_exists(name, &owner)) {
        /* A power cut can leave behind one that has been resumed. `owner` is then that one's. */
        (void)snapshot_remove(owner, name, SNAPSHOT_PAUSED);
        return wants_resume ? snapshot_missing(name, SNAPSHOT_PAUSED, error) : 0;
    }
    bool may_resume = spec->slot.owner == 0 || spec->slot.owner == owner;
    if (request && !(wants_resume && may_resume))
        return paused_name_in_use(name, error);
    spec->slot.owner = owner;
    spec->start_kind = START_PAUSED;
    /* It was claimed before the pause, so its supervisor must not wait for a caller to claim it. */
    spec->launched = false;
    return 0;
}

int saved_guest_open_snapshot(const Spec *spec, StartKind start_kind, SavedGuest *ret, Error *error) {
    const char *name = spec->settings.of[KEY_FROM].text ?: "";
    SnapshotKind kind = start_kind == START_FORK ? SNAPSHOT_FORK : SNAPSHOT_NAMED;

    if (start_kind == START_PAUSED) {
        name = spec->slot.name;
        kind = SNAPSHOT_PAUSED;
    }
    int r = snapshot_name_check(name, error);
    if (r < 0)
        return r;
    ret->path = snapshot_path(spec->slot.owner, name, kind);
    ret->dir = dir_open(AT_FDCWD, ret->path.text);
    if (ret->dir < 0)
        return snapshot_missing(name, kind, error);
    return snapshot_read(ret->dir, &ret->record, error);
}

int saved_guest_link(const SavedGuest *saved, const char *file, const char *link) {
    char target[PATH_MAX];

    int r = posix_result(linkat(saved->dir, file, AT_FDCWD, link, 0));
    if (r != -EXDEV)
        return r;
    /* Across file systems only a symbolic link works. The start then fails if the saved guest is removed
     * before the VMM has opened the file. */
    snprintf(target, sizeof target, "%s/%s", saved->path.text, file);
    return posix_result(symlink(target, link));
}

uint64_t saved_guest_uses_max(const Spec *spec, const SavedGuest *saved) {
    uint64_t own_limit = json_get_number(saved->record, "uses_max", UINT64_MAX);
    /* Even with MaxForks=0, a pause can be resumed and a snapshot restored once. */
    uint64_t host_limit = MAX(spec->settings.of[KEY_MAX_FORKS].number, 1);

    /* A fork's clones were counted against the host's limit when the fork was made. */
    return spec->start_kind == START_FORK ? own_limit : MIN(own_limit, host_limit);
}

/* sbx-launch counts a member's use through this link, when it hands the member out. It applies only
 * MaxForks=.
 */
static int defer_use(const Spec *spec, const SavedGuest *saved, uint64_t most, Error *error) {
    JobPath link = job_path(SBX_JAILS_DIR, spec->slot.name, JAIL_DEFERRED_USES);

    if (most == 1 || spec->start_kind != START_SNAPSHOT)
        return error_set(error, EPERM, "this guest cannot wait in the pool");
    int r = saved_guest_link(saved, SNAPSHOT_USES, link.text);
    if (r < 0)
        return error_system(error, r, "cannot count the use of %s", saved->path.text);
    return 0;
}

int saved_guest_take_use(Spec *spec, const SavedGuest *saved, const char *link, Error *error) {
    uint64_t most = saved_guest_uses_max(spec, saved);
    /* A power cut must not give a second use to a snapshot that has only one. No fork outlasts a power cut.
     */
    bool durable = most == 1 && spec->start_kind != START_FORK;

    if (spec->slot.pooled)
        return defer_use(spec, saved, most, error);
    int64_t earlier = counter_take(saved->dir, SNAPSHOT_USES, 1, most, durable);
    if (earlier == -EMLINK) {
        error_set(error, EMLINK, "another sandbox has just taken the snapshot's last use");
        return error_reason(error, EMLINK, "spent");
    }
    if (earlier < 0)
        return error_system(error, (int)earlier, "cannot count the use of %s", saved->path.text);

    /* The teardown gives the only use back through this link, if the workload never runs. */
    int r = 0;
    if (most == 1)
        r = saved_guest_link(saved, SNAPSHOT_USES, job_path(SBX_JAILS_DIR, spec->slot.name, link).text);
    if (r < 0) {
        (void)counter_reset(saved->dir, SNAPSHOT_USES, false);
        return error_system(error, r, "cannot count the use of %s", saved->path.text);
    }
    if (spec->start_kind != START_PAUSED)
        spec->ordinal = json_get_number(saved->record, "earlier_clones", 0) + (uint64_t)earlier + 1;
    return 0;
}

static bool is_marked(const char *name, const char *mark) {
    return faccessat(AT_FDCWD, saves_path(name, mark).text, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool saved_guest_release(const char *name, const char *invocation) {
    auto_json json_t *record = NULL;

    /* snapshot_is_abandoned() relies on this file going before the marks do. */
    (void)unlink(job_path(SBX_JOBS_DIR, name, JOB_MACHINE).text);
    /* The supervisor may have died while it held the guest. sbx-launch must not complete that pause. */
    (void)unlink(saves_path(name, MARK_HOLDING).text);

    /* The link to the counter exists only if this run took a snapshot's single use. Taking it was synced, so
     * giving it back is too. Otherwise a power cut would lose a sandbox that its owner was told is still
     * paused. */
    if (!is_marked(name, MARK_THAWED)) {
        (void)counter_reset(AT_FDCWD, job_path(SBX_JAILS_DIR, name, TARGET_USES).text, true);
        int r = counter_reset(AT_FDCWD, job_path(SBX_JAILS_DIR, name, SNAPSHOT_USES).text, true);
        if (r >= 0)
            return false;
    }

    auto_close int paused = paused_open(name, &record);
    bool saved_by_this_run = str_equal(json_get_text(record, "invocation", ""), invocation);
    if (saved_by_this_run && is_marked(name, MARK_PAUSED))
        return true;
    /* Remove a pause that was stored but never completed, or the one that this run was resumed from. */
    if (paused >= 0 && (saved_by_this_run || !snapshot_has_uses_left(record)))
        (void)snapshot_remove((uid_t)json_get_number(record, "owner", 0), name, SNAPSHOT_PAUSED);
    return false;
}
